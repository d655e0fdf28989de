from typing import Any

from django import forms

from apps.repositories.models import Repository
from apps.repositories.services import (
    NAME_FIELDS,
    PATH_FIELDS,
    PLAIN_FIELDS,
    SECRET_FIELDS,
    RepositorySettings,
)

_KEPT = "It is stored encrypted. Leave it empty to keep it."


class _SecretArea(forms.Textarea):
    def __init__(self) -> None:
        super().__init__({"rows": 3, "autocomplete": "off", "spellcheck": "false"})

    def format_value(self, value: Any) -> None:
        """A refused form is shown again without it."""


def _text(label: str, help_text: str = "", longest: int = 500, **more: Any) -> forms.CharField:
    return forms.CharField(
        required=False, max_length=longest, label=label, help_text=help_text, **more
    )


class RepositoryForm(forms.Form):
    url = _text("Clone address", "HTTPS, or SSH such as git@example.com:team/gitops.git.")
    branch = _text("Base branch", longest=200, initial="main")
    forge = forms.ChoiceField(required=False, choices=Repository.Forge)
    token = _text(
        "Token",
        f"It needs to push branches and open pull requests. {_KEPT}",
        4000,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
    )
    forget_token = forms.BooleanField(required=False, label="Remove the stored token")
    api_url = _text("API address", "Only when the forge’s API is not at its usual address.")
    app_id = _text("GitHub App’s client ID", "In place of a token.", 100)
    app_key = _text("GitHub App’s private key", _KEPT, 20_000, widget=_SecretArea())
    ssh_key = _text("Private deploy key", f"For SSH. {_KEPT}", 20_000, widget=_SecretArea())
    host_keys = _text(
        "Host keys",
        "For SSH: what ssh-keyscan prints. Check it against the fingerprints the forge publishes.",
        20_000,
        widget=forms.Textarea({"rows": 2, "spellcheck": "false"}),
    )
    signing_key = _text(
        "Private signing key",
        f"An SSH key with no passphrase. {_KEPT}",
        20_000,
        widget=_SecretArea(),
    )
    forget_signing_key = forms.BooleanField(required=False, label="Remove the stored signing key")
    commit_email = _text(
        "Commit email", "One that the account which holds the key has verified at the forge.", 254
    )
    reviewers = _text(
        "Reviewers", "Users, or teams as organisation/team, with commas between.", 2000
    )
    labels = _text("Labels", "With commas between. On Gitea they must exist already.", 2000)
    pools_path = _text("NodePools", "A folder, file, overlay or chart.")
    chart_values = _text(
        "The chart’s values files",
        "Only when the NodePools are a Helm chart: one to a line, in order.",
        10_000,
        widget=forms.Textarea({"rows": 2, "spellcheck": "false"}),
    )
    values_path = _text("Karpenter’s Helm values", "Such as production/karpenter/values.yaml.")
    workloads_path = _text("Workloads", "Where a second replica is written.")
    manifests_path = _text("New manifests", "Where new files go, such as alert rules.")

    def __init__(
        self, data: Any, stored: Repository | None, *, prefix: str = "", only_path: str = ""
    ) -> None:
        initial = {name: getattr(stored, name) for name in PLAIN_FIELDS} if stored else {}
        initial["chart_values"] = "\n".join(stored.chart_values) if stored else ""
        initial |= {name: ", ".join(initial.get(name, ())) for name in NAME_FIELDS}
        super().__init__(data, initial=initial, prefix=prefix or None)
        self.stored = stored
        for name in {*PATH_FIELDS, "chart_values"} - {only_path} if only_path else ():
            del self.fields[name]

    @property
    def has_rare_settings(self) -> bool:
        names = ("api_url", "app_id", "app_key", "ssh_key", "host_keys")
        return any(self[name].value() or self[name].errors for name in names)

    @property
    def has_signing_settings(self) -> bool:
        is_stored = self.stored is not None and self.stored.has_signing_key
        return is_stored or any(self[name].value() for name in ("signing_key", "commit_email"))

    def clean(self) -> None:
        """An empty address means no repository, which would drop whatever was typed beside it."""
        given = self.cleaned_data
        if given.get("url") != "":
            return
        # These have a value from the start, or ask for something to be dropped.
        exempt = ("branch", "forge", "forget_token", "forget_signing_key")
        typed = [name for name in self.changed_data if name not in exempt and given.get(name)]
        if typed:
            label = self[typed[0]].label
            self.add_error("url", f"“{label}” cannot be saved without the clone address.")

    def settings(self) -> RepositorySettings | None:
        given = self.cleaned_data
        if not given["url"]:
            return None
        secrets: dict[str, Any] = {name: given[name] or None for name in SECRET_FIELDS}
        for name in ("token", "signing_key"):
            if given[f"forget_{name}"] and not given[name]:
                secrets[name] = ""
        files = [line.strip() for line in given.get("chart_values", "").splitlines()]
        plain = {name: given[name] for name in PLAIN_FIELDS if name in given}
        plain |= {name: given[name].split(",") for name in NAME_FIELDS}
        return RepositorySettings(chart_values=files, **plain, **secrets)
