"""Usage: python client.py plain|cluster PORT"""

import sys

import glide_sync as glide

mode, port = sys.argv[1:]
addresses = [glide.NodeAddress("127.0.0.1", int(port))]
if mode == "plain":
    client = glide.GlideClient.create(glide.GlideClientConfiguration(addresses, request_timeout=10_000))
else:
    client = glide.GlideClusterClient.create(glide.GlideClusterClientConfiguration(addresses, request_timeout=10_000))
keys = [f"glide-{mode}:{number}".encode() for number in range(50)]
client.mset({key: key for key in keys})
assert client.mget(keys) == keys
batch = (glide.Batch if mode == "plain" else glide.ClusterBatch)(is_atomic=True)
assert client.exec(batch.incr(f"glide-{mode}").incr(f"glide-{mode}"), raise_on_error=True) == [1, 2]
client.close()
