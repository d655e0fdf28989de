"""Accounts and their tokens."""

import hashlib
import secrets
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.contrib.auth import SESSION_KEY
from django.contrib.auth.hashers import make_password
from django.contrib.sessions.models import Session
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from apps.accounts import throttling
from apps.accounts.access import platform_only
from apps.accounts.actors import Actor
from apps.accounts.models import Team, Token, User
from apps.accounts.scopes import Scope
from apps.audit import services as audit
from apps.common.errors import NotAllowed, Refused
from poolwarden.owners.teams import TEAM_RULE, valid_team

TOKEN_PREFIX = "pw_"
USUAL_DAYS = 90
MOST_DAYS = 365


@contextmanager
def changing_accounts() -> Iterator[None]:
    """Takes the history's lock, not the account's.

    A signature holds the history while it refers to its signer's row, so the other order could
    deadlock. This also keeps two new accounts from taking one name.
    """
    with transaction.atomic():
        audit.locked_head()
        yield


def save_user(
    *,
    actor: Actor,
    username: str,
    teams: Iterable[str] | None = None,
    role: str | None = None,
    email: str | None = None,
    active: bool | None = None,
    password: str | None = None,
    automation: bool = False,
    is_new: bool = False,
) -> User:
    """Creates the account, or changes it unless `is_new`. What is left as None stays as it is."""
    hashed = make_password(password)  # It is slow, so it comes before the lock.
    username = User.normalize_username(username)
    with platform_only(actor, "user.refused", "manage accounts"), changing_accounts():
        user = User.objects.filter(username=username).first()
        before = described(user) if user else None
        if user is None or is_new:
            if is_taken(username):
                raise Refused("That name is taken.", "username")
            kind = User.Kind.AUTOMATION if automation else User.Kind.LOCAL
            user = User(username=username, kind=kind, password=hashed)
        elif automation and not user.is_automation:
            raise Refused(f"{username} is a person, and cannot become an automation account.")
        user.role = role or user.role
        user.email = user.email if email is None else email
        user.is_active = user.is_active if active is None else active
        if user == actor.user and not (user.is_platform and user.is_active):
            raise Refused("You cannot take away your own access. Ask another platform user.")
        if password is not None:
            _require_passwords(user)
            user.password = hashed
        _validate(user)
        user.save()
        if teams is not None:
            set_teams(user, teams)
        after = described(user)
        _check_kind(user, before, after)
        if before is None:
            audit.record(
                "user.created", f"Created the account {username}.", actor=actor, after=after
            )
        elif after != before or password is not None:
            what = "Changed" if after != before else "Set a new password for"
            summary = f"{what} the account {username}."
            audit.record("user.changed", summary, actor=actor, before=before, after=after)
        # On enabling too: a sign-in may have raced the disabling, or an earlier release made it.
        if before and before["active"] != user.is_active:
            _end_sessions_and_tokens(actor, user)
    return user


def new_password() -> str:
    return secrets.token_urlsafe(12)


def reset_password(*, actor: Actor, user: User) -> str:
    """The new password, which is shown once. Django ends the sessions of the old one."""
    password = new_password()
    hashed = make_password(password)
    with platform_only(actor, "user.refused", "reset a password"), changing_accounts():
        _require_passwords(user)
        if user == actor.user:
            raise Refused("Change your own password on your account page.")
        User.objects.filter(pk=user.pk).update(password=hashed)
        throttling.forget_failures(user.username)
        summary = f"Set a new password for the account {user.username}."
        state = described(user)
        audit.record("user.changed", summary, actor=actor, before=state, after=state)
    return password


def change_own_password(*, actor: Actor, password: str) -> None:
    user = actor.require_user()
    _require_passwords(user)
    user.set_password(password)
    with changing_accounts():
        user.save(update_fields=["password"])
        audit.record("user.changed", "Changed their own password.", actor=actor)


def issue_token(
    *,
    actor: Actor,
    user: User,
    name: str,
    days: int = USUAL_DAYS,
    scopes: Collection[str] | None = None,
) -> str:
    """The token's text, which is shown once and never stored. No `scopes` means all of them."""
    with audit.refusals("token.refused", "create a token", actor=actor), transaction.atomic():
        # A person's token signs as them, so only the machine's operator can make one for another.
        manages = user.is_automation and actor.is_platform
        if not (actor.user == user or manages or actor.route == "cli"):
            raise NotAllowed("You can create tokens for yourself only.")
        if not user.is_active:
            raise Refused(f"Enable the account {user.username} before you create a token for it.")
        if not 1 <= days <= MOST_DAYS:
            raise Refused(f"A token lasts from 1 to {MOST_DAYS} days.", "days")
        secret = TOKEN_PREFIX + secrets.token_urlsafe(32)
        token = user.tokens.create(
            name=name,
            hash=_hash(secret),
            scopes=_granted(user, scopes),
            expires_at=timezone.now() + timedelta(days=days),
        )
        audit.record(
            "token.created",
            f"Created the API token “{name}” for {user.username}.",
            actor=actor,
            after=_described_token(token),
        )
    return secret


def revoke_token(*, actor: Actor, token: Token) -> None:
    with audit.refusals("token.refused", "revoke a token", actor=actor), transaction.atomic():
        if actor.user != token.user and not actor.is_platform:
            raise NotAllowed("You can revoke your own tokens only.")
        if Token.objects.filter(pk=token.pk, revoked_at=None).update(revoked_at=timezone.now()):
            summary = f"Revoked the API token “{token.name}” of {token.user.username}."
            audit.record("token.revoked", summary, actor=actor, after=_described_token(token))


def valid_token(secret: str) -> Token | None:
    try:
        token = Token.objects.select_related("user").get(hash=_hash(secret))
    except Token.DoesNotExist:
        return None
    return token if token.is_valid and token.user.is_active else None


def require_scopes(token: Token, needed: Collection[str]) -> None:
    held = set(token.scopes) & set(token.user.possible_scopes)
    if lacking := [scope for scope in Scope.values if scope in needed and scope not in held]:
        attempt = f"use the API token “{token.name}” beyond its scopes"
        with audit.refusals("token.refused", attempt, actor=Actor.of(token.user, "api")):
            if Scope.SIGN in lacking and token.user.is_automation:
                raise NotAllowed("Only a personal token can sign.")
            raise NotAllowed(f"This token lacks the scope {', '.join(lacking)}.")


def clean_team_name(text: str) -> str:
    if name := valid_team(text):
        return name
    raise Refused(TEAM_RULE, "team")


def set_teams(user: User, names: Iterable[str]) -> None:
    user.teams.set([Team.objects.get_or_create(name=clean_team_name(it))[0] for it in names])


def is_taken(username: str) -> bool:
    """Two names that differ only in case would read as one person in the history."""
    return User.objects.filter(username__iexact=username).exists()


def described(user: User) -> dict[str, object]:
    identity = {"issuer": user.issuer, "subject": user.subject} if user.uses_sso else {}
    return {
        "username": user.username,
        "kind": user.kind,
        "email": user.email,
        "role": user.role,
        "active": user.is_active,
        "teams": [team.name for team in user.teams.all()],
        **identity,
    }


def _end_sessions_and_tokens(actor: Actor, user: User) -> None:
    current = Session.objects.filter(expire_date__gt=timezone.now())
    theirs = [it.pk for it in current if it.get_decoded().get(SESSION_KEY) == str(user.pk)]
    Session.objects.filter(pk__in=theirs).delete()
    for token in user.tokens.filter(revoked_at=None):
        revoke_token(actor=actor, token=token)


def _described_token(token: Token) -> dict[str, object]:
    return {
        "user": token.user.username,
        "name": token.name,
        "scopes": token.scopes,
        "expires_at": token.expires_at,
    }


def _granted(user: User, asked: Collection[str] | None) -> list[str]:
    if asked is None:
        return user.possible_scopes
    if unknown := set(asked) - set(Scope.values):
        raise Refused(f"There is no scope {min(unknown)}.", "scopes")
    if not set(asked) <= set(user.possible_scopes):
        raise NotAllowed("Only a personal token can sign.")
    return [scope for scope in user.possible_scopes if scope in asked or scope == Scope.READ]


def _hash(secret: str) -> str:
    # 256 random bits need no slow hash.
    return hashlib.sha256(secret.encode()).hexdigest()


def _require_passwords(user: User) -> None:
    if user.kind != User.Kind.LOCAL:
        raise Refused(f"{user.username} has no password: it is not a local account.")
    if not user.uses_password:
        raise Refused("Passwords are switched off. People sign in through single sign-on.")


def _check_kind(user: User, before: dict[str, object] | None, after: dict[str, object]) -> None:
    if user.is_automation and after["teams"]:
        raise Refused("An automation account is in no team, because it cannot sign.", "teams")
    if user.uses_sso and before and before | {"active": user.is_active} != after:
        raise Refused(
            f"The role, teams and email of {user.username} come from single sign-on. "
            "Change them at the provider."
        )


def _validate(user: User) -> None:
    try:
        user.full_clean()
    except ValidationError as error:
        field, messages = next(iter(error.message_dict.items()))
        raise Refused(f"{field}: {messages[0]}", field) from None
