"""Counts the words in text files, several at a time, and keeps each count: python count_words.py FILE..."""

import sys
from pathlib import Path

from treadle import App, Given, JobError, Run, Thing, each, field

app = App()


@app.type
class Document(Thing):
    path: str = field(unique=True)
    words: int


@app.call(safe_to_repeat=True, retry=2)
def count_words(path: str) -> Given[None]:
    return keep_count.given(path=path, words=len(Path(path).read_bytes().split()))


@app.transaction
def keep_count(run: Run, path: str, words: int) -> None:
    run.create_or_change(Document, {"path": path}, words=words)


if __name__ == "__main__":
    with app:
        try:
            app.run(count_words.given(path=each(sys.argv[1:])))
        except JobError as error:
            sys.exit(str(error))
        for document in app.search(Document, order_by="-words"):
            print(f"{document.words:8,} {document.path}")
