"""Finding things as a person does: by what they are called."""


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def open_link(page, name):
    page.get_by_role("link", name=name).first.click()


def status(page):
    return page.locator(".page-head .title").get_by_role("status")


def replies(page):
    return page.locator(".replied .text")


def forgive(complaints, *causes):
    complaints[:] = [one for one in complaints if not any(cause in one for cause in causes)]
