"""The examples in docs/django.md. Each block begins with a comment that names its file."""

import re
from importlib.util import find_spec
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs" / "django.md").read_text()


def test_the_examples_make_a_project_whose_tests_pass(project):
    (project.folder / "billing").mkdir()
    project.append("billing/__init__.py", "")
    project.append("settings.py", 'INSTALLED_APPS = ["billing"]\ndel ROOT_URLCONF')
    blocks = re.findall(r"^```python\n# (settings\.py|billing/\w+\.py)\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
    assert len(blocks) >= 5
    for name, text in blocks:
        project.append(name, text if find_spec("django.tasks") else text.replace("django.tasks", "django_tasks"))
    assert "Ran 0 tests" not in project.manage("test", "billing").stderr
