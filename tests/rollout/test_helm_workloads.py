"""A second replica and a PDB, exported through the values of a workload's Helm release."""

import pytest
import yaml

from tests.programs import program
from tests.rollout.exporting import Export, encoded, repository
from tests.support.dumps import MAILER, Dump

RUNNER = "ci/Deployment/runner"
SECOND = {MAILER: {"protection": "add-replica"}}
PDB = {RUNNER: {"protection": "pdb"}}
RELEASE = "prod-eu/apps/release.yaml"
ALERTS = "node-repair-alerts-prod-eu.yaml"
DEFAULTS = "charts/service/values.yaml"

DEPLOYMENT = """\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.web.copies }}
  selector:
    matchLabels: {app: {{ .Release.Name }} }
  template:
    metadata:
      labels: {app: {{ .Release.Name }} }
    spec:
      containers:
        - name: app
          image: example.org/app
"""
BUDGET = """\
{{- if .Values.pdb.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}
spec:
  {{- if .Values.pdb.minAvailable }}
  minAvailable: {{ .Values.pdb.minAvailable }}
  {{- else }}
  maxUnavailable: {{ .Values.pdb.maxUnavailable }}
  {{- end }}
  selector:
    matchLabels: {app: {{ .Release.Name }} }
{{- end }}
"""


@pytest.fixture
def helm():
    program("helm")


def release(key, values, *, local=True):
    namespace, _, name = key.split("/")
    chart = {"chart": "service", "sourceRef": {"kind": "HelmRepository", "name": "charts"}}
    if local:
        chart = {"chart": "./charts/service", "sourceRef": {"kind": "GitRepository", "name": "x"}}
    return {
        "apiVersion": "helm.toolkit.fluxcd.io/v2",
        "kind": "HelmRelease",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"chart": {"spec": chart}, **({"values": values} if values else {})},
    }


def installing(*releases, deployment=DEPLOYMENT, budget=BUDGET):
    files = {path: it for path, it in repository().items() if "/apps/" not in path}
    return files | {
        RELEASE: encoded(*releases),
        "charts/service/Chart.yaml": b"apiVersion: v2\nname: service\nversion: 1.0.0\n",
        DEFAULTS: b"web:\n  copies: 1\npdb:\n  enabled: false\n  minAvailable: 1\n",
        "charts/service/templates/deployment.yaml": deployment.encode(),
        "charts/service/templates/pdb.yaml": budget.encode(),
    }


def values_in(export):
    return [it["spec"].get("values") for it in yaml.safe_load_all(export.files[RELEASE])]


def unguarded():
    return Dump().without("PodDisruptionBudget")


@pytest.mark.usefixtures("helm")
def test_a_default_that_releases_share_is_overridden_in_the_one_that_was_signed():
    export = Export(SECOND, files=installing(release(MAILER, None), release(RUNNER, None)))
    assert values_in(export) == [{"web": {"copies": 2}}, None]
    assert export.changed == [RELEASE]
    again = Export(SECOND, files=export.files)
    assert (again.changed, again.plan.exported.workloads) == ([], (MAILER,))


@pytest.mark.usefixtures("helm")
def test_a_value_that_also_reaches_the_pod_template_is_left_to_a_person():
    deployment = DEPLOYMENT + '          args: ["--shards={{ .Values.web.copies }}"]\n'
    export = Export(SECOND, files=installing(release(MAILER, None), deployment=deployment))
    [step] = export.manual(MAILER)
    assert (export.changed, "other than was asked" in step.reason) == ([], True)


@pytest.mark.usefixtures("helm")
@pytest.mark.parametrize(
    ("written", "wanted"),
    [
        ({}, {"enabled": True}),
        ({"minAvailable": 3}, {"enabled": True, "minAvailable": "", "maxUnavailable": 1}),
    ],
)
def test_the_charts_own_pdb_is_switched_on_with_a_limit_that_lets_a_pod_go(written, wanted):
    files = installing(release(RUNNER, {"web": {"copies": 3}, "pdb": written}))
    export = Export(PDB, unguarded(), files)
    assert values_in(export)[0]["pdb"] == wanted
    assert (export.changed, export.plan.bundled.keys() - {ALERTS}) == ([RELEASE], set())
    assert Export(PDB, unguarded(), export.files).changed == []


@pytest.mark.usefixtures("helm")
def test_a_chart_whose_pdb_selects_other_pods_gets_a_manifest_instead():
    budget = BUDGET.replace("{app: {{ .Release.Name }} }", "{app: other}")
    files = installing(release(RUNNER, {"web": {"copies": 3}}), budget=budget)
    export = Export(PDB, unguarded(), files, manifests_path="prod-eu/extra")
    assert RELEASE not in export.changed
    assert "prod-eu/extra/pdb.ci.poolwarden-deployment-runner.yaml" in export.changed


def test_a_remote_charts_replicas_are_raised_where_the_release_sets_them():
    values = {"replicaCount": 1, "redis": {"replicaCount": 1}}
    export = Export(SECOND, files=installing(release(MAILER, values, local=False)))
    assert values_in(export) == [values | {"replicaCount": 2}]
    assert "not proved by rendering" in export.outcomes(MAILER)[0].notes[0]


@pytest.mark.parametrize(
    "values",
    [
        {"redis": {"replicaCount": 1}},
        {"replicaCount": 1, "replicas": 1},
        {"replicaCount": 1, "autoscaling": {"enabled": True, "minReplicas": 1}},
    ],
)
def test_no_value_of_a_remote_chart_is_guessed(values):
    files = installing(release(MAILER, values, local=False))
    export = Export(SECOND, files=files)
    assert (export.changed, RELEASE in export.manual(MAILER)[0].reason) == ([], True)
    assert export.outcomes(MAILER)[0].notes == ()
    done = Dump().with_app("shop", "receipt-mailer", "web", nodes=(0, 1))
    assert Export(SECOND, done, files, then=Dump()).manual(MAILER) == []


@pytest.mark.parametrize(
    ("limit", "is_on"), [({"maxUnavailable": 1}, True), ({"minAvailable": 3}, False), ({}, False)]
)
def test_a_remote_charts_pdb_is_switched_on_only_with_a_safe_limit_in_sight(limit, is_on):
    values = {"podDisruptionBudget": {"enabled": False, **limit}}
    export = Export(PDB, unguarded(), installing(release(RUNNER, values, local=False)))
    assert values_in(export)[0]["podDisruptionBudget"]["enabled"] is is_on
