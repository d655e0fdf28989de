"""Who may use each route. A new route, method or form action gets a row here."""

from collections.abc import Callable
from dataclasses import dataclass, field

from django.core.files.uploadedfile import SimpleUploadedFile

from tests.access.scenario import LISTED_HOST, PASSWORD, undone
from tests.support import dumps
from tests.support.forms import OpenForm

# storefront is the team that is involved, and outsider's is not.
PEOPLE = frozenset({"platform", "storefront", "outsider", "auditor"})
PLATFORM = frozenset({"platform"})
OWNER = frozenset({"storefront"})
# The first two have the platform role. None of these has a session.
READ_TOKEN, AUTOMATION, PUSH_TOKEN = "read token", "automation", "push token"
METRICS, NOBODY = "metrics token", "nobody"
EVERYONE = PEOPLE | {READ_TOKEN, AUTOMATION, PUSH_TOKEN, METRICS, NOBODY}

READERS = PEOPLE | {READ_TOKEN, AUTOMATION}
OPERATORS = PLATFORM | {AUTOMATION}
BUT_AUDITOR = PEOPLE - {"auditor"}

CLUSTER = "clusters/<str:cluster>/"
API = "api/v1/"
API_CLUSTER = API + CLUSTER
API_DECISION = f"{API}decisions/<int:pk>/"
DECISION = "decisions/<int:pk>/"
REPOSITORY = "repositories/<int:pk>/"
ANOTHER_REPOSITORY = {"url": f"https://{LISTED_HOST}/team/another.git"}
TYPED_CLUSTER = {
    "clusters-TOTAL_FORMS": 1,
    "clusters-INITIAL_FORMS": 0,
    "clusters-0-name": "dev",
    "clusters-0-environment": "production",
}


@dataclass(frozen=True)
class Row:
    method: str
    route: str
    allowed: frozenset[str]
    status: int = 200
    body: dict | Callable = field(default_factory=dict)
    at: dict | Callable = field(default_factory=dict)  # In place of the scenario's names.
    scope: str = "read"
    writes: bool = False

    def __str__(self):
        fields = ", ".join(self.body) if isinstance(self.body, dict) else self.body.__name__
        return f"{self.method} /{self.route} {fields}".strip()


def get(route, allowed, status=200, **more):
    return Row("GET", route, allowed, status, **more)


def form(route, allowed, body=None, status=302, writes=True, **more):
    return Row("POST", route, allowed, status, body or {}, writes=writes, **more)


def call(method, route, scope, allowed, status, body=None, **more):
    return Row(method, route, allowed, status, body or {}, scope=scope, writes=True, **more)


def dump(_):
    return {"file": SimpleUploadedFile("dump.json", b"{}")}


def several_dumps(_):
    return {"files": SimpleUploadedFile("dump.json", b"{}")}


def held_dump(scenario):
    return {"files": [{"id": scenario.batch.files.get().pk, "cluster": "staging-eu"}]}


def held_dump_chosen(scenario):
    return {f"cluster-{scenario.batch.files.get().pk}": "staging-eu"}


def sheet(_):
    return {"file": SimpleUploadedFile("owners.csv", b"pool,team\nweb,elsewhere\n")}


def approval(scenario):
    return {"digest": scenario.proposal.digest, "verdict": "approve"}


def rejection(scenario):
    return {"digest": scenario.proposal.digest, "verdict": "reject", "comment": "No."}


def ticked(scenario):
    return {"decision": f"{scenario.proposal.pk}:{scenario.proposal.digest}"}


def drawn(scenario, person, address, having):
    """What a page's form holds. Signing in to read it must not count as the request's doing."""
    with undone():
        return OpenForm(scenario.world.browser(person), address, having=having).values


def signed_across(scenario):
    values = drawn(
        scenario, "storefront", f"/proposals/{scenario.proposal.proposal_id}/", "verdict"
    )
    return {"decision": values["decision"], "team": "storefront", "verdict": "approve"}


def recommended_across(scenario):
    return {"pool": drawn(scenario, "storefront", "/propose/recommended/", "pool")["pool"]}


def proposed_across(scenario):
    values = drawn(scenario, "platform", "/propose/cluster/", "seen")
    return {name: values[name] for name in ("cluster", "answer", "seen")} | {"intent": "sign"}


def listed(scenario):
    return {"decisions": [{"id": scenario.proposal.pk, "digest": scenario.proposal.digest}]}


def acceptance(scenario):
    return {"digest": scenario.unanswered.digest, "accept_outages": "all"}


def acceptance_on_the_page(scenario):
    return {"action": "accept", **acceptance(scenario)}


def unanswered(scenario):
    return {"pk": scenario.unanswered.pk}


def accepted(scenario):
    return {"pk": scenario.accepted.pk}


def signed(scenario):
    return {"pk": scenario.signed.pk}


POLLED = {"cluster": "staging-eu"}
ARCHIVED = {"cluster": "retired"}
POOL, WORKLOAD = {"subject": "web"}, {"subject": dumps.MAILER, "key": dumps.MAILER}
WHY = {"reason": "Because."}
ACROSS = {"kind": "pool", "subject": "builds", "clusters": ["prod-eu"], "choices": dumps.ONE}
NEW_OWNER = {"kind": "pool", "name": "web", "team": "elsewhere"}
NEW_CHANNEL = {
    "team": "storefront",
    "kind": "webhook",
    "name": "second",
    "address": f"https://{LISTED_HOST}/second",
}
NEW_PASSWORD = {
    "old_password": PASSWORD,
    "new_password1": PASSWORD[::-1],
    "new_password2": PASSWORD[::-1],
}
NEW_TOKEN = {"name": "laptop", "days": 7}

OPEN = [
    get("healthz", EVERYONE),
    get("readyz", EVERYONE),
    get("metrics", frozenset({METRICS})),
    get("accounts/login/", EVERYONE),
    form("accounts/login/", EVERYONE, {"username": "capacity", "password": PASSWORD}),
    # No provider is set up here. tests/accounts signs in through one.
    get("accounts/sso/", EVERYONE, 404),
    get("accounts/sso/callback/", EVERYONE, 404),
]

PAGES = [
    *(
        get(route, PEOPLE)
        for route in (
            "",
            "sign/",
            "propose/",
            "propose/recommended/",
            "proposals/<int:pk>/",
            "clusters/",
            CLUSTER,
            f"{CLUSTER}recommended/",
            f"{CLUSTER}pools/<str:pool>/",
            f"{CLUSTER}as-of/",
            f"{CLUSTER}evidence/",
            f"{CLUSTER}imports/",
            f"{CLUSTER}live/",
            f"{CLUSTER}live/reading/",
            f"{CLUSTER}exports/",
            f"{CLUSTER}manual-steps/",
            f"{CLUSTER}settings/",
            f"{CLUSTER}discovery/",
            f"{CLUSTER}owners/",
            f"{CLUSTER}owners/owners.csv",
            "owner-rules/",
            "waves/",
            "repositories/",
            REPOSITORY,
            f"{REPOSITORY}settings/",
            f"{REPOSITORY}disconnect/",
            "dumps/",
            "dumps/<int:pk>/",
            "waves/<str:wave>/exports/",
            DECISION,
            "history/",
            "history/<int:sequence>/",
            "history/events.csv",
            "history/events.jsonl",
            "history/keys.pem",
            "history/verify/",
            "imports/<int:pk>/",
            "exports/<int:pk>/",
            "exports/<int:pk>/bundle/",
            "notifications/",
            "account/",
            "account/password/",
            "teams/",
            "people/",
            "api/docs/",
        )
    ),
    get(f"{CLUSTER}workloads/<workload:key>/", PEOPLE, at=WORKLOAD),
    # Deciding
    get(f"{CLUSTER}propose/", PLATFORM),
    form(f"{CLUSTER}propose/", PLATFORM, {"answer": "off"}),
    get(f"{CLUSTER}pools/<str:subject>/propose/", PLATFORM | OWNER, at=POOL),
    form(f"{CLUSTER}pools/<str:subject>/propose/", PLATFORM | OWNER, {"answer": "hold"}, at=POOL),
    get(f"{CLUSTER}workloads/<workload:subject>/propose/", PLATFORM | OWNER, at=WORKLOAD),
    form(
        f"{CLUSTER}workloads/<workload:subject>/propose/",
        PLATFORM | OWNER,
        {"answer": "accept-outage"},
        at=WORKLOAD,
    ),
    form(f"{CLUSTER}recommended/", PLATFORM | OWNER, {"pool": "builds"}),
    form(DECISION, OWNER, approval),
    form(DECISION, OWNER, rejection),
    form(DECISION, OWNER, {"action": "disown", **WHY}),
    form(DECISION, OWNER, {"action": "unsign", **WHY}, at=signed),
    form(DECISION, OWNER, acceptance_on_the_page, at=unanswered),
    form(DECISION, OWNER, {"action": "unaccept", **WHY}, at=accepted),
    form(DECISION, PLATFORM | OWNER, {"action": "withdraw"}),
    form(DECISION, BUT_AUDITOR, {"action": "comment", **WHY}),
    form(f"{DECISION}hand-back/", PLATFORM, WHY, at=unanswered),
    form("sign/", OWNER, ticked),
    form("proposals/<int:pk>/", OWNER, signed_across),
    form("propose/recommended/", PLATFORM | OWNER, recommended_across),
    get("propose/cluster/", PLATFORM),
    form("propose/cluster/", PLATFORM, proposed_across),
    get("propose/pools/<str:subject>/", PLATFORM | OWNER, at=POOL),
    get("propose/workloads/<workload:subject>/", PLATFORM | OWNER, at=WORKLOAD),
    # Clusters
    get("add-cluster/", PLATFORM),
    form("add-cluster/", PLATFORM, {"name": "dev", "environment": "non-production"}),
    form(f"{CLUSTER}settings/", PLATFORM, {"environment": "production"}, at=POLLED),
    get(f"{CLUSTER}archive/", PLATFORM),
    form(f"{CLUSTER}archive/", PLATFORM, WHY, at=POLLED),
    form(f"{CLUSTER}restore/", PLATFORM, at=ARCHIVED),
    form(f"{CLUSTER}discovery/", PLATFORM),
    form(f"{CLUSTER}discovery/search/", PLATFORM),
    form(f"{CLUSTER}owners/", PLATFORM, NEW_OWNER),
    form(f"{CLUSTER}owners/import/", PLATFORM, sheet, 200, writes=False),
    form(
        f"{CLUSTER}owners/import/",
        PLATFORM,
        {"assignments": '[{"kind": "pool", "name": "web", "team": "elsewhere"}]'},
    ),
    form("owner-rules/", PLATFORM, {"catalog": "on"}, 200),
    form("owner-rules/", PLATFORM, {"rules": "pool * ci", "apply": ""}),
    form("waves/", PLATFORM, {"name-new-0": "all"}),
    form("repositories/", PLATFORM, ANOTHER_REPOSITORY),
    form(REPOSITORY, PLATFORM, TYPED_CLUSTER),
    form(f"{REPOSITORY}settings/", PLATFORM, ANOTHER_REPOSITORY),
    form(f"{REPOSITORY}search/", PLATFORM),
    form(f"{REPOSITORY}disconnect/", PLATFORM),
    # Imports and exports
    form("dumps/", PLATFORM, several_dumps),
    form("dumps/<int:pk>/", PLATFORM, held_dump_chosen),
    form(f"{CLUSTER}imports/", PLATFORM, dump),
    form(f"{CLUSTER}imports/git/", PLATFORM),
    form(f"{CLUSTER}sync/", PLATFORM, at=POLLED),
    get(f"{CLUSTER}connect/<str:kind>/", PLATFORM, at={"kind": "token"}),
    form(f"{CLUSTER}connect/<str:kind>/", PLATFORM, {"every_minutes": 5}, 200, at={"kind": "push"}),
    form(f"{CLUSTER}disconnect/", PLATFORM),
    form(f"{CLUSTER}exports/", PLATFORM),
    form("waves/<str:wave>/exports/", PLATFORM),
    form(f"{CLUSTER}exports/look/", PLATFORM),
    form("exports/<int:pk>/push/", PLATFORM),
    # The history
    form("history/verify/", PEOPLE),
    # Notifications
    form("notifications/", PLATFORM | OWNER, NEW_CHANNEL),
    form("notifications/<int:pk>/test/", PLATFORM | OWNER),
    form("notifications/<int:pk>/remove/", PLATFORM | OWNER),
    form("notifications/email/on/", PEOPLE, writes=False),
    form("notifications/email/off/", PEOPLE),
    form("notifications/email/test/", PEOPLE),
    # Accounts
    form("accounts/logout/", PEOPLE),
    form("account/", PEOPLE, NEW_TOKEN, 200),
    form("account/password/", PEOPLE, NEW_PASSWORD),
    form("account/tokens/<int:pk>/revoke/", PLATFORM | OWNER),
    get("people/add/", PLATFORM),
    form("people/add/", PLATFORM, {"username": "newcomer", "role": "platform"}, 200),
    get("people/add-automation/", PLATFORM),
    form("people/add-automation/", PLATFORM, {"username": "script", "role": "platform"}),
    get("people/<int:pk>/", PLATFORM),
    form("people/<int:pk>/", PLATFORM, {"role": "auditor"}),
    form("people/<int:pk>/", PLATFORM, {"create-token": "", **NEW_TOKEN}, 200),
    get("people/<int:pk>/password/", PLATFORM),
    form("people/<int:pk>/password/", PLATFORM, {}, 200),
    form("people/<int:pk>/unlock/", PLATFORM),
]

_OF_POOL = f"{API_CLUSTER}pools/<str:pool>/decisions/"
_OF_WORKLOAD = f"{API_CLUSTER}workloads/<str:namespace>/<str:kind>/<str:name>/decisions/"
_PROPOSERS = OPERATORS | OWNER

CALLS = [
    *(
        get(route, READERS)
        for route in (
            "api/schema/",
            f"{API}clusters/",
            API_CLUSTER,
            f"{API_CLUSTER}pools/",
            f"{API_CLUSTER}pools/<str:pool>/",
            f"{API_CLUSTER}as-of/",
            f"{API_CLUSTER}evidence/",
            f"{API_CLUSTER}live/",
            f"{API_CLUSTER}repairs/",
            f"{API_CLUSTER}connection/",
            f"{API_CLUSTER}exports/",
            f"{API_CLUSTER}delivery/",
            f"{API_CLUSTER}owners/",
            f"{API_CLUSTER}ownership/",
            f"{API}owner-rules/",
            f"{API}waves/",
            f"{API}repositories/",
            API + REPOSITORY,
            f"{API}dumps/<int:pk>/",
            f"{API}waves/<str:wave>/exports/",
            f"{API_CLUSTER}discoveries/",
            f"{API_CLUSTER}decisions/",
            _OF_POOL,
            _OF_WORKLOAD,
            API_DECISION,
            f"{API}proposals/<int:pk>/",
            f"{API}inbox/",
            f"{API}teams/",
            f"{API}rollout/",
            f"{API}people/",
            f"{API}people/<str:username>/",
            f"{API}channels/",
            f"{API}audit/",
            f"{API}audit/<int:sequence>/",
            f"{API}audit/events.csv",
            f"{API}audit/events.jsonl",
            f"{API}audit/keys.pem",
            f"{API}audit/checkpoints/",
            f"{API}imports/<int:pk>/",
            f"{API}exports/<int:pk>/",
            f"{API}exports/<int:pk>/bundle/",
            f"{API}discoveries/<int:pk>/",
        )
    ),
    call("POST", f"{API}clusters/", "configure", OPERATORS, 201, {"name": "dev"}),
    call("PATCH", API_CLUSTER, "configure", OPERATORS, 200, {"environment": "non-production"}),
    call("POST", f"{API_CLUSTER}archive/", "configure", OPERATORS, 200, WHY, at=POLLED),
    call("POST", f"{API_CLUSTER}restore/", "configure", OPERATORS, 200, at=ARCHIVED),
    call("PUT", f"{API_CLUSTER}connection/", "configure", OPERATORS, 200, {"kind": "push"}),
    call("DELETE", f"{API_CLUSTER}connection/", "configure", OPERATORS, 204),
    call("POST", f"{API_CLUSTER}discoveries/", "configure", OPERATORS, 202),
    call("POST", f"{API_CLUSTER}owners/", "configure", OPERATORS, 200, {"owners": [NEW_OWNER]}),
    call("PUT", f"{API}waves/", "configure", OPERATORS, 200, {"waves": [{"name": "all"}]}),
    call("PUT", f"{API}owner-rules/", "configure", OPERATORS, 200, {"catalog": True}),
    call("POST", f"{API}owner-rules/preview/", "configure", OPERATORS, 200, {"catalog": True}),
    call("POST", f"{API}repositories/", "configure", OPERATORS, 201, ANOTHER_REPOSITORY),
    call("PATCH", API + REPOSITORY, "configure", OPERATORS, 200, {"token": "another"}),
    call("DELETE", API + REPOSITORY, "configure", OPERATORS, 204),
    call("POST", f"{API}{REPOSITORY}discoveries/", "configure", OPERATORS, 202),
    call(
        "POST",
        f"{API}{REPOSITORY}clusters/",
        "configure",
        OPERATORS,
        201,
        {"clusters": [{"name": "dev", "wave": "dev", "pools_path": "dev", "chart_values": ["a"]}]},
    ),
    call("POST", f"{API}dumps/", "import", OPERATORS, 202, several_dumps),
    call("POST", f"{API}dumps/<int:pk>/imports/", "import", OPERATORS, 202, held_dump),
    call("POST", f"{API_CLUSTER}imports/", "import", OPERATORS, 202, dump),
    call("POST", f"{API_CLUSTER}imports/git/", "import", OPERATORS, 202),
    call("POST", f"{API_CLUSTER}syncs/", "import", OPERATORS, 202, at=POLLED),
    call("POST", f"{API_CLUSTER}pushes/", "", frozenset({PUSH_TOKEN}), 202, dump),
    call("POST", f"{API_CLUSTER}pushes/", "", frozenset(), 202, dump, at=POLLED),
    call("POST", f"{API}waves/<str:wave>/exports/", "export", OPERATORS, 202),
    call("POST", f"{API_CLUSTER}exports/", "export", OPERATORS, 202),
    call("POST", f"{API_CLUSTER}delivery/", "export", OPERATORS, 204),
    call(
        "POST", f"{API_CLUSTER}decisions/", "propose", OPERATORS, 201, {"choices": dumps.REPAIR_ON}
    ),
    call("POST", _OF_POOL, "propose", _PROPOSERS, 201, {"choices": dumps.HOLD}),
    call(
        "POST", _OF_WORKLOAD, "propose", _PROPOSERS, 201, {"choices": {"protection": "add-replica"}}
    ),
    call(
        "POST",
        f"{API_CLUSTER}recommended-decisions/",
        "propose",
        _PROPOSERS,
        201,
        {"pools": ["builds"]},
    ),
    call("POST", f"{API}proposals/", "propose", _PROPOSERS, 201, ACROSS),
    call(
        "POST",
        f"{API}recommended-decisions/",
        "propose",
        _PROPOSERS,
        201,
        {"clusters": ["prod-eu"]},
    ),
    call("POST", f"{API_DECISION}withdraw/", "propose", _PROPOSERS, 200),
    call(
        "POST",
        f"{API_DECISION}comments/",
        "propose",
        BUT_AUDITOR | {AUTOMATION},
        201,
        {"text": "Hm."},
    ),
    call("POST", f"{API_DECISION}signoffs/", "sign", OWNER, 201, approval),
    call("POST", f"{API_DECISION}signoffs/", "sign", OWNER, 201, rejection),
    call("POST", f"{API_DECISION}signoffs/withdraw/", "sign", OWNER, 200, WHY, at=signed),
    call("POST", f"{API_DECISION}acceptances/", "sign", OWNER, 201, acceptance, at=unanswered),
    call("POST", f"{API_DECISION}acceptances/withdraw/", "sign", OWNER, 200, WHY, at=accepted),
    call("POST", f"{API_DECISION}not-mine/", "sign", OWNER, 200, WHY),
    call("POST", f"{API_DECISION}hand-back/", "configure", OPERATORS, 200, WHY, at=unanswered),
    call("POST", f"{API}signoffs/", "sign", OWNER, 201, listed),
    call("POST", f"{API}people/", "teams", OPERATORS, 201, {"username": "newcomer"}),
    call("PATCH", f"{API}people/<str:username>/", "teams", OPERATORS, 200, {"teams": ["other"]}),
    call("POST", f"{API}channels/", "teams", OPERATORS | OWNER, 201, NEW_CHANNEL),
    call("POST", f"{API}channels/<int:pk>/test/", "teams", OPERATORS | OWNER, 202),
    call("DELETE", f"{API}channels/<int:pk>/", "teams", OPERATORS | OWNER, 204),
]

TABLE = [*OPEN, *PAGES, *CALLS]
