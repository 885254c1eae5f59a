"""A cache has no worker. Each run stores its range, and finds all that earlier runs stored."""

from common import URL, jobs_to_queue, record
from django.conf import settings
from django.core.cache import cache

settings.configure(CACHES={"default": {"BACKEND": "django_redis.cache.RedisCache", "LOCATION": URL}})
numbers = jobs_to_queue()
with cache.lock("writer", timeout=60):
    cache.set_many({f"page:{number}": number for number in numbers}, timeout=None)
cache.set("scratch:1", 1)
assert cache.incr("scratch:1") == 2 and cache.delete_pattern("scratch:*") == 1
for number in cache.get_many(cache.keys("page:*")).values():
    record(number)
