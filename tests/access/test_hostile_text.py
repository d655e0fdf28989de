"""What people type, and what a dump or a repository holds, stays text wherever it ends up."""

import csv
import io
import re
import zipfile
from urllib.parse import urlencode

import pytest
import yaml
from django.core.files.base import ContentFile
from django.core.files.uploadedfile import SimpleUploadedFile
from markdown_it import MarkdownIt

from apps.audit.models import Event
from apps.exports.branches import wording
from apps.exports.contents import ClusterOutcome
from apps.fleet.services.paths import request_discovery
from apps.imports.from_git import request_import_from_git
from apps.imports.services import request_import
from apps.reviews.models import Decision
from apps.reviews.services.across import propose_across
from apps.reviews.services.comments import comment
from apps.reviews.services.signatures import disown
from poolwarden.rollout.handover.documents import as_file, outcome_lines
from tests.access.callers import Callers
from tests.access.markup import Page, is_html
from tests.access.scenario import Scenario
from tests.access.table import PAGES
from tests.exports.helpers import WEB, exported
from tests.notifications.support import work
from tests.support import dumps
from tests.support.driver import BRANCH, run_job
from tests.support.dumps import Dump
from tests.support.git import git
from tests.support.speed.copies import copied

# Short and printable, so that it passes as a name. Whatever it becomes is called "evil".
NAME = "=1+1\"' evil=1><evil>`<evil>`[a](evil)|*a*{{7}}"
FORGE_WORDS = (
    "Closes #1, fixes GH-2 and https://evil.test/a/b/issues/3, www.evil.test @all [skip ci]"
)
TEXT = (
    f"{NAME}</textarea></title><evil>\r\nBcc: evil@example.com\n\n# evil\n```\n/merge\n"
    f"evil: true\n---\n\x1b[2J\u202e\u2028{FORGE_WORDS}\n\nPoolwarden-Override: evil"
)


def hostile_dump():
    dump = Dump().with_app("shop", "odd", "web", team=NAME)
    dump.with_budgets("builds", {"nodes": "1", "schedule": TEXT, "duration": "1h"})
    node = dump.find("Node", "search-0")
    node["metadata"]["name"] = NAME
    node["status"]["conditions"][0] |= {"status": "False", "reason": TEXT, "message": TEXT}
    return dump


@pytest.fixture
@copied
def hostile(world):
    """Every place that takes text holds as much of it as that place accepts."""
    scenario, platform = Scenario(world, words=NAME), world.actors["platform"]
    world.add_person("odd", [NAME])
    scenario.remote.commit(
        {
            WEB: scenario.remote.read("main", WEB)
            .decode()
            .replace("budgets:", f"budgets: # {NAME}"),
            f"prod-eu/nodepools/{NAME}.yaml": f"kind: NodePool\n{TEXT}: [",
        }
    )
    run_job(request_import_from_git(actor=platform, cluster=world.cluster))
    for content in (f"kind: [{TEXT}".encode(), hostile_dump().content()):
        file = ContentFile(content, name=NAME)
        done = run_job(request_import(actor=platform, cluster=world.cluster, file=file))
    assert done.job.state == "succeeded", done.job.error
    scenario.remote.commit(lambda tree: (tree / f"prod-eu/nodepools/{NAME}.yaml").unlink())

    odd = world.propose("shop/Deployment/odd", {"protection": "accept-outage"}, rationale=TEXT)
    world.sign(odd, "odd", comment=TEXT)
    world.approve("", {"repair": "on", "soak_waiver": TEXT}, rationale=TEXT)
    world.approve("web", dumps.ONE, rationale=TEXT)
    scenario.preview = exported(world)
    scenario.search = run_job(request_discovery(actor=platform, cluster=world.cluster))

    [scenario.proposal] = propose_across(
        actor=platform,
        kind="pool",
        subject="web",
        clusters=[world.cluster],
        choices=dumps.HOLD,
        facts={},
        facts_by_cluster={},
        rationale=TEXT,
    ).decisions
    comment(actor=world.actors["odd"], decision=scenario.proposal, text=TEXT)
    disown(actor=world.actors["storefront"], decision=scenario.proposal, reason=TEXT)
    world.sign(world.propose("search", dumps.WAIT), "storefront", verdict="reject", comment=TEXT)
    return scenario


def evil_in(html):
    page = Page(html)
    return page.inline_code + [
        tag
        for tag, attributes in page.elements
        if "evil" in (tag, *attributes, attributes.get("href"))
    ]


def test_in_pages(hostile):
    callers, world = Callers(hostile), hostile.world
    pages = {
        f"{row} as {person}": callers.send(row, person).response
        for row in PAGES
        for person in ("platform", "storefront")
        if row.method == "GET"
    }
    browser, cluster = world.browser("platform"), "/clusters/prod-eu"
    one_of_each = {it.action: it for it in Event.objects.order_by("sequence")}.values()
    things = (*one_of_each, *Decision.objects.all(), *world.cluster.imports.all())
    asked = urlencode(dict.fromkeys(("q", "cluster", "action", "since", "at", "next"), TEXT))
    searches = ("/history/", "/people/", "/clusters/", f"{cluster}/owners/", f"{cluster}/as-of/")
    for path in (
        *(it.get_absolute_url() for it in things),
        *(f"{it}?{asked}" for it in (*searches, "/accounts/login/")),
        f"/people/{world.actors['odd'].user.pk}/",
        f"{cluster}/pools/builds/",
        f"{cluster}/pools/{NAME}/",
        f"{cluster}/workloads/shop/Deployment/odd/",
    ):
        pages[path] = browser.get(path)
    sheet = SimpleUploadedFile(NAME, f"pool,team\nweb,{NAME}\n{NAME},a\n".encode())
    for path, typed in {
        f"{cluster}/owners/import/": {"file": sheet},
        f"{cluster}/owners/": {"kind": "pool", "name": "web", "team": NAME},
        f"{cluster}/pools/web/propose/": {"answer": TEXT, "rationale": TEXT},
        f"{cluster}/settings/": {"environment": TEXT, "url": TEXT, "host_keys": TEXT},
        hostile.proposal.get_absolute_url(): {"verdict": TEXT, "comment": TEXT},
        "/people/add/": {"username": TEXT, "teams": TEXT},
        "/accounts/login/": {"username": NAME, "password": TEXT},
    }.items():
        pages[f"POST {path}"] = browser.post(path, typed, follow=True)

    html = {name: page.text for name, page in pages.items() if is_html(page)}
    assert [name for name, page in pages.items() if page.status_code >= 500] == []
    assert {name: found for name, text in html.items() if (found := evil_in(text))} == {}
    assert sum("<evil>" in Page(text).text for text in html.values()) >= 30


def test_in_mail(hostile, mailoutbox):
    hostile.channel.delete()
    work()
    assert any("<evil>" in mail.body for mail in mailoutbox)
    for mail in mailoutbox:
        message = mail.message()
        assert message.get_content_type() == "text/plain"
        assert message["Bcc"] is None
        assert mail.recipients() == [message["To"]]
        assert mail.subject.isprintable()
        assert all(line.isprintable() for line in mail.body.split("\n"))
        assert not re.search(r"^(Bcc|# evil|Poolwarden-Override)", mail.body, re.MULTILINE)


def test_in_spreadsheets(hostile):
    browser = hostile.world.browser("auditor")
    for path in ("/history/events.csv", "/clusters/prod-eu/owners/owners.csv"):
        content = browser.get(path).getvalue().decode("utf-8-sig")
        rows = list(csv.reader(io.StringIO(content, newline="")))
        cells = [cell for row in rows for cell in row]
        assert {len(row) for row in rows} == {len(rows[0])}
        assert f"'{NAME}" in cells
        assert [cell for cell in cells if cell.lstrip().startswith(("=", "+", "-", "@"))] == []


def assert_only_text(markdown):
    html = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown)
    assert evil_in(html) == []
    assert {tag for tag, _ in Page(html).elements}.isdisjoint({"a", "img", "em", "hr"})
    assert not re.search(r"<h\d>evil|<(p|li)>/merge", html)
    # A forge looks for these in the text that it has rendered, outside code.
    prose = Page(re.sub(r"<code.*?</code>", "", html, flags=re.DOTALL)).text
    assert re.findall(r"#\d|GH-\d|https?://\w|www\.\w|@\w|[\x1b\u202e]", prose) == []


def assert_no_trailer_or_command(message, folder):
    (folder / "message").write_text(message)
    assert git(folder, "interpret-trailers", "--parse", "message") == b""
    assert not re.search(r"^Poolwarden-Override|#\d|GH-\d|://|@\w|\[skip", message, re.MULTILINE)
    assert all(line.isprintable() for line in message.split("\n"))


def test_in_what_is_exported(hostile, tmp_path):
    remote = hostile.remote
    with zipfile.ZipFile(io.BytesIO(hostile.preview.bundle)) as bundle:
        files = remote.files(BRANCH) | {it: bundle.read(it) for it in bundle.namelist()}
    documents = [content.decode() for name, content in files.items() if name.endswith(".md")]
    assert any("Poolwarden-Override" in it for it in documents)
    for document in documents:
        assert_only_text(document)
    for name in (it for it in files if it.endswith(".yaml")):
        assert "evil" not in str(list(yaml.safe_load_all(files[name]))), name
    assert f"# {NAME}\n" in files[WEB].decode()
    message = git(remote.path, "log", "-1", "--format=%B", BRANCH).decode()
    assert_no_trailer_or_command(message, tmp_path)


def test_in_a_pull_request(world):
    assert world.remote.branches() == ["main"]
    world.approve("web", dumps.ONE, rationale=TEXT)
    described = exported(world).pushed[0].contents.description
    assert "Poolwarden-Override" in described
    assert_only_text(re.sub(r"(?m)^(</?details>|<summary>[\w ,']+</summary>)$", "", described))


def test_in_the_name_of_a_change_and_in_comments_on_its_pull_request(tmp_path):
    change = ClusterOutcome(stage=2, kind="pool", subject=TEXT, summary=TEXT, status="included")
    assert_no_trailer_or_command(wording.commit_message(TEXT, [change]), tmp_path)
    for markdown in (
        as_file(outcome_lines([change])).decode(),
        wording.taken_out([TEXT], [change]),
        wording.emptied([TEXT]),
        wording.do_not_merge([TEXT], TEXT),
    ):
        assert_only_text(markdown)


def test_in_the_yaml_that_a_signer_is_shown(world):
    decision = world.propose("", {"repair": "on", "soak_waiver": TEXT}, rationale=TEXT)
    page = world.browser("platform").get(decision.get_absolute_url())
    shown = yaml.safe_load(page.context["signed_yaml"])
    assert (shown["rationale"], shown["choices"]["soak_waiver"]) == (TEXT, TEXT)


def test_in_a_manifest_that_is_made_from_a_dump(world):
    label = "a'\" # b\nevil: !!binary &c *c\n---\nkind: Secret\x85evil: true"
    dump = Dump().with_app("shop", "odd", "web", nodes=(0, 1))
    for item in dump.items:
        if item["kind"] == "Pod" and item["metadata"]["name"].startswith("odd-"):
            item["metadata"]["labels"]["app"] = label
    spec = dump.find("Deployment", "odd")["spec"]
    spec["selector"]["matchLabels"]["app"] = spec["template"]["metadata"]["labels"]["app"] = label
    world.upload(dump)
    world.approve("shop/Deployment/odd", {"protection": "pdb"})
    with zipfile.ZipFile(io.BytesIO(exported(world).bundle)) as bundle:
        (name,) = (it for it in bundle.namelist() if "odd" in it)
        (manifest,) = yaml.safe_load_all(bundle.read(name))
    assert manifest.keys() == {"apiVersion", "kind", "metadata", "spec"}
    assert manifest["spec"]["selector"] == {"matchLabels": {"app": label}}
