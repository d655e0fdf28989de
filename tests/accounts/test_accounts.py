import json
import re
import sqlite3
from contextlib import closing

import pytest
from django.test import Client

from apps.accounts.actors import OPERATOR
from apps.accounts.models import User
from apps.accounts.services import issue_token, save_user
from apps.common.errors import Refused
from tests.support.running import Portal


def test_only_the_platform_role_changes_membership_and_it_is_recorded(bare_world):
    url = f"/people/{bare_world.actors['outsider'].user.pk}/"
    form = {"role": "member", "teams": "Capacity, elsewhere", "active": "on"}
    assert bare_world.browser("outsider").post(url, form).status_code == 403
    assert bare_world.browser("platform").post(url, form).status_code == 302
    [event] = bare_world.events("user.changed")
    assert (event.before["teams"], event.after["teams"]) == (
        ["elsewhere"],
        ["capacity", "elsewhere"],
    )


def test_a_platform_user_cannot_lock_themselves_out(bare_world):
    with pytest.raises(Refused, match="your own access"):
        save_user(actor=bare_world.actors["platform"], username="platform", role="member")


@pytest.mark.parametrize("by_an_earlier_release", [False, True])
def test_enabling_an_account_again_revives_no_session_or_token(bare_world, by_an_earlier_release):
    browser, api = bare_world.browser("capacity"), bare_world.api("capacity")
    colleague = bare_world.browser("storefront")
    if by_an_earlier_release:
        User.objects.filter(username="capacity").update(is_active=False)
    else:
        save_user(actor=OPERATOR, username="capacity", active=False)
    save_user(actor=OPERATOR, username="capacity", active=True)
    assert (browser.get("/").status_code, api.get("/api/v1/clusters/").status_code) == (302, 401)
    assert len(bare_world.events("token.revoked")) == 1
    assert [it.get("/").status_code for it in (colleague, bare_world.browser("capacity"))] == [
        200,
        200,
    ]


def test_a_disabled_account_gets_no_token(bare_world):
    user = save_user(actor=OPERATOR, username="capacity", active=False)
    with pytest.raises(Refused, match="Enable the account"):
        issue_token(actor=OPERATOR, user=user, name="later")


def test_a_page_resets_a_forgotten_password(bare_world):
    def signs_in(password):
        typed = {"username": "capacity", "password": password}
        return Client().post("/accounts/login/", typed).status_code == 302

    user = save_user(actor=OPERATOR, username="capacity", password="the forgotten one")
    session, platform = Client(), bare_world.browser("platform")
    session.force_login(user)
    assert not any(signs_in("a guess") for _ in range(5))
    url = f"/people/{user.pk}/password/"
    assert url in platform.get(f"/people/{user.pk}/").text
    assert platform.get(url).context["password"] is None

    page = platform.post(url, {"submission": "once"})
    password = page.context["password"]
    assert password in platform.post(url, {"submission": "once"}).text
    assert (signs_in("the forgotten one"), signs_in(password)) == (False, True)
    assert session.get("/").status_code == 302
    event = bare_world.events("user.changed")[-1]
    assert (event.actor, "new password" in event.summary) == ("platform", True)
    assert password not in repr(event.content)


def test_only_another_persons_local_password_is_reset(bare_world):
    platform = bare_world.browser("platform")
    robot = save_user(actor=OPERATOR, username="pipeline", automation=True)
    assert platform.post(f"/people/{robot.pk}/password/").status_code == 404
    own = platform.post(f"/people/{bare_world.actors['platform'].user.pk}/password/")
    assert own["Location"] == "/account/password/"


def test_a_name_is_taken_whatever_its_case(bare_world):
    with pytest.raises(Refused, match="taken"):
        save_user(actor=OPERATOR, username="Capacity")
    form = {"username": "capacity", "role": "platform", "active": "on"}
    assert bare_world.browser("platform").post("/people/add/", form).status_code == 400
    assert User.objects.get(username="capacity").role == "member"


def test_people_are_found_by_name_or_team(bare_world):
    def found(words):
        page = bare_world.browser("auditor").get("/people/", {"q": words}).context["page"]
        return [it.username for it in page]

    assert (found("Else"), found("audit"), found("nobody")) == (["outsider"], ["auditor"], [])


def test_adduser_adds_to_an_account_and_names_a_bad_setting(tmp_path):
    portal = Portal(tmp_path).skip_migrating()
    assert "Password: " in portal.command("adduser", "owner", "--team", "shop").stdout
    again = portal.command("adduser", "owner", "--team", "Search", "--role", "platform")
    assert again.stdout == "owner has the platform role and is in search, shop.\n"

    broken = Portal(tmp_path, POOLWARDEN_ALLOW_LOCAL_REPOSITORIES="maybe").command("adduser", "x")
    assert broken.returncode == 2
    assert "POOLWARDEN_ALLOW_LOCAL_REPOSITORIES must be true or false" in broken.stderr


def test_adduser_makes_automation_with_a_narrow_token(tmp_path):
    portal = Portal(tmp_path).skip_migrating()
    asked = ("adduser", "pipeline", "--automation", "--role", "platform", "--token", "--scope")
    refused = portal.command(*asked, "sign")
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "Only a personal token can sign" in refused.stderr
    assert re.fullmatch(r"pw_\S+\n", portal.command(*asked, "import").stdout)
    with closing(sqlite3.connect(portal.data / "poolwarden.sqlite3")) as database:
        [(scopes,)] = database.execute("SELECT scopes FROM accounts_token")
    assert json.loads(scopes) == ["read", "import"]
