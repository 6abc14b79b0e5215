"""What tests do in a browser, in a user's terms."""


def press(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()
