"""The app of the Celery test. A task records its key when it ends."""

import os
import time

import redis
from celery import Celery

app = Celery(broker=os.environ["BROKER"])
store = redis.Redis.from_url(os.environ["BROKER"])
print("Apps print as they load, which the recipe must not take for an answer.")


@app.task(name="work")
def work(key: int, seconds: int) -> None:
    store.sadd("running", key)
    time.sleep(seconds)
    store.smove("running", "done", key)
