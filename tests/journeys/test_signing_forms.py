"""The propose and review pages in Chromium, used carelessly."""

from playwright.sync_api import expect

from tests.support.browser import enter_demo


def test_an_owner_mistypes_loses_the_network_and_revises_in_two_tabs(demo, open_page):
    page = open_page(demo, viewport={"width": 375, "height": 700})
    enter_demo(page, "service-owner")
    page.get_by_role("link", name="Review vision-gpu in prod-eu").click()
    review = page.url
    minutes, figures = page.get_by_label("Minutes to start a machine"), page.locator("#figures")

    page.get_by_text("Try other figures").click()
    # As a phone does for the field that is being typed in.
    minutes.evaluate("it => it.scrollIntoView({block: 'center', behavior: 'instant'})")
    minutes.fill("7.5")
    expect(figures).to_contain_text("Enter a whole number")
    minutes.fill("30")
    expect(figures).not_to_contain_text("Enter a whole number")
    expect(figures).to_contain_text("photo-search is down for")
    expect(figures).to_be_in_viewport()
    minutes.press_sequentially("e")
    expect(figures).to_contain_text("cannot be read")
    page.context.set_offline(True)
    minutes.fill("31")
    expect(figures).to_contain_text("cannot be reached")
    page.context.set_offline(False)
    page.context.clear_cookies(name="sessionid")
    minutes.fill("32")
    expect(figures).to_contain_text("Your session has ended")
    expect(page.locator("#options")).to_be_visible()

    enter_demo(page, "service-owner")
    other_tab = page.context.new_page()
    for tab in (page, other_tab):
        tab.goto(review)
        tab.get_by_role("link", name="Revise", exact=True).click()
    expect(page.get_by_label("Why")).not_to_be_empty()
    page.get_by_label("Never repair automatically").check()
    expect(page.get_by_label("Why")).to_be_empty()
    page.get_by_role("button", name="Propose and ask").dblclick()
    expect(page.locator("main")).to_contain_text("Revision 2, proposed by")

    other_tab.get_by_label("Why").fill("Typed in the other tab.")
    other_tab.get_by_role("button", name="Propose and ask").click()
    expect(other_tab.locator("main")).to_contain_text("Changed since you opened this form")
    expect(other_tab.get_by_label("Why")).to_have_value("Typed in the other tab.")

    page.get_by_role("button", name="Sign", exact=True).dblclick()
    expect(page.locator("main")).to_contain_text("You signed.")
