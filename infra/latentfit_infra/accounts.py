"""Users, their tokens, and who may see or change what."""

import hashlib
import secrets
import time
from dataclasses import dataclass
from functools import lru_cache

import sqlalchemy as sa
from sqlmodel import Session, col, delete, select

from latentfit.data.errors import SpecError
from latentfit.kinds.registry import all_kinds
from latentfit_infra.errors import ConflictError, NotFoundError
from latentfit_infra.tables import Dataset, Job, Owned, Token, User, Visit

MAX_NAME_LENGTH = 100


@dataclass(frozen=True)
class Caller:
    user_id: str | None
    name: str
    admin: bool

    def owns(self, thing: Owned) -> bool:
        return thing.owner_id == self.user_id or (self.admin and thing.owner_id is None)

    def sees_datasets(self) -> sa.ColumnElement[bool]:
        return self.owned(Dataset) | col(Dataset.shared)

    def sees_jobs(self) -> sa.ColumnElement[bool]:
        """A job reveals its data. So withdrawing a dataset hides what others made of it."""
        kinds = (k for k, kind in all_kinds().items() if kind.capabilities.for_guests is not None)
        return _jobs_seen_by(self, tuple(kinds))

    def owned(self, table: type[Owned]) -> sa.ColumnElement[bool]:
        own = col(table.owner_id) == self.user_id
        return own | col(table.owner_id).is_(None) if self.admin else own


LOCAL = Caller(user_id=None, name="local", admin=True)
"""Whoever uses the command line, or a server that has no accounts."""


@lru_cache(maxsize=256)  # Building it takes longer than most queries that hold it.
def _jobs_seen_by(caller: Caller, kinds_for_guests: tuple[str, ...]) -> sa.ColumnElement[bool]:
    owner_made_it = col(Dataset.owner_id).is_not_distinct_from(col(Job.owner_id))
    open_to_guests = owner_made_it & ~col(Job.uses_covariates) & col(Job.kind).in_(kinds_for_guests)
    data_is_open = sa.exists().where(
        col(Dataset.id) == Job.dataset_id, caller.sees_datasets() | open_to_guests
    )
    # With no dataset, such a job has its numbers from a folder of someone's results.
    needs_none = col(Job.dataset_id).is_(None) & (caller.owned(Job) | ~col(Job.uses_covariates))
    return (caller.owned(Job) | col(Job.shared)) & (needs_none | data_is_open)


def any_users(session: Session) -> bool:
    return session.exec(select(User.id).limit(1)).first() is not None


def authenticate(session: Session, token: str) -> Caller | None:
    user = session.exec(select(User).join(Token).where(Token.sha256 == _hashed(token))).first()
    return Caller(user.id, user.name, user.admin) if user else None


def begin_visit(session: Session, token: str, seconds: float) -> str | None:
    """A secret for a browser to hold in place of the token, if that is valid."""
    token_id = session.exec(select(Token.id).where(Token.sha256 == _hashed(token))).first()
    if token_id is None:
        return None
    session.exec(delete(Visit).where(col(Visit.expires_at) < time.time()))
    secret = secrets.token_urlsafe(32)
    session.add(Visit(sha256=_hashed(secret), token_id=token_id, expires_at=time.time() + seconds))
    return secret


def visitor(session: Session, secret: str) -> Caller | None:
    current = (Visit.sha256 == _hashed(secret), Visit.expires_at > time.time())
    user = session.exec(select(User).join(Token).join(Visit).where(*current)).first()
    return Caller(user.id, user.name, user.admin) if user else None


def end_visit(session: Session, secret: str) -> None:
    session.exec(delete(Visit).where(col(Visit.sha256) == _hashed(secret)))


def add_user(session: Session, name: str, *, admin: bool = False) -> str:
    """Returns the user's first token, which is not stored and cannot be shown again."""
    if not (name.strip() == name and 0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
        message = f"use 1 to {MAX_NAME_LENGTH} printable characters, with no space at either end."
        raise SpecError(message, field="name")
    if session.exec(select(User).where(User.name == name)).first():
        raise ConflictError(f"The user {name!r} exists. `latentfit user token` makes a new token.")
    session.add(User(name=name, admin=admin))
    return add_token(session, name)


def add_token(session: Session, name: str) -> str:
    token = f"lf_{secrets.token_urlsafe(32)}"
    session.add(Token(user_id=get_user(session, name).id, sha256=_hashed(token)))
    return token


def revoke_tokens(session: Session, name: str) -> int:
    """The user stays, with their data, so a server never falls back to having no accounts."""
    tokens = delete(Token).where(col(Token.user_id) == get_user(session, name).id)
    return session.exec(tokens).rowcount


def get_user(session: Session, name: str) -> User:
    if user := session.exec(select(User).where(User.name == name)).first():
        return user
    raise NotFoundError(f"There is no user {name!r}.")


def list_users(session: Session) -> list[tuple[User, int]]:
    """Each user with their number of tokens."""
    query = select(User, sa.func.count(col(Token.id))).outerjoin(Token).group_by(col(User.id))
    return list(session.exec(query.order_by(col(User.name))))


def _hashed(token: str) -> str:
    # A token has 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
