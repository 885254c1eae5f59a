"""Function libraries pass between Redis and us, in payloads and in files."""

import shutil

import pytest

LIBRARY = "#!lua name=greeter\nredis.register_function('greet', function(_, names) return 'hello ' .. names[1] end)"


@pytest.mark.parametrize("products", [("redis", "slotwise"), ("slotwise", "redis")], ids="-to-".join)
def test_libraries_travel(start, products):
    source, target = (start(product, "--appendonly", "no") for product in products)
    with source.connect() as old, target.connect() as new:
        old.call("FUNCTION", "LOAD", LIBRARY)
        assert new.call("FUNCTION", "RESTORE", old.call("FUNCTION", "DUMP").text).text == b"OK"
        assert new.call("FCALL", "greet", 0, "payload").text == b"hello payload"
        old.call("SAVE")
    target.kill()
    shutil.copy(source.dir / "dump.rdb", target.dir)
    target.start()
    with target.connect() as new:
        assert new.call("FCALL", "greet", 0, "file").text == b"hello file"
