"""A FastAPI service that gives every user credits, once each, and shows how far it is.

uvicorn app:api
curl -X POST 'localhost:8000/users?count=100000'
curl -X POST 'localhost:8000/grants?credits=50'
curl localhost:8000/grants/1
"""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import FastAPI, HTTPException
from sqlalchemy import create_engine, func, insert, select, update
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from treadle import App, Run

DATABASE_URL = os.environ.get("DATABASE_URL", f"sqlite:///{Path(__file__).parent / 'service.db'}")
BATCH = 100

engine = create_engine(DATABASE_URL)
app = App(database_url=DATABASE_URL)


class Base(DeclarativeBase):
    pass


class User(Base):
    __tablename__ = "user"
    id: Mapped[int] = mapped_column(primary_key=True)
    credits: Mapped[int]


class Grant(Base):
    __tablename__ = "grant"
    id: Mapped[int] = mapped_column(primary_key=True)
    job: Mapped[str]


@app.transaction
def grant_credits(run: Run, credits: int) -> None:
    """Users who sign up meanwhile get none, so the loop has an end and a total."""
    count, last = run.connection.execute(select(func.count(), func.max(User.id))).one()
    run.progress(total=count)
    if count:
        run.schedule(grant_batch.given(credits=credits, after=0, last=last))


@app.transaction(max_loops=1_000_000)
def grant_batch(run: Run, credits: int, after: int, last: int) -> None:
    """Adding is not safe to repeat. It need not be: the update and the next batch's run commit together."""
    ids = run.connection.scalars(
        select(User.id).where(User.id > after, User.id <= last).order_by(User.id).limit(BATCH)
    ).all()
    run.connection.execute(update(User).where(User.id.in_(ids)).values(credits=User.credits + credits))
    run.advance(len(ids))
    if len(ids) == BATCH:
        run.schedule(grant_batch.given(credits=credits, after=ids[-1], last=last))


@asynccontextmanager
async def lifespan(api: FastAPI) -> AsyncIterator[None]:
    Base.metadata.create_all(engine)
    async with app.worker():
        yield
    app.close()
    engine.dispose()


api = FastAPI(lifespan=lifespan)


@api.post("/users")
def add_users(count: int = 1) -> None:
    with engine.begin() as connection:
        connection.execute(insert(User), [{"credits": 0}] * count)


@api.post("/grants")
def start_grant(credits: int) -> dict[str, int]:
    with Session(engine) as session:
        grant = Grant(job=app.schedule(grant_credits.given(credits=credits), connection=session).id)
        session.add(grant)
        session.commit()  # the row and the job, or neither
        return {"grant": grant.id}


@api.get("/grants/{id}")
def show_grant(id: int) -> dict[str, str | int | None]:
    with Session(engine) as session:
        if (grant := session.get(Grant, id)) is None:
            raise HTTPException(404)
        report = app.job(grant.job).report()
    return {"state": report.state, "done": report.progress, "total": report.total}
