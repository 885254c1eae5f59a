<?php
// Usage: php client.php plain|cluster PORT
[, $mode, $port] = $argv;
if ($mode === "plain") {
    $client = new Redis();
    $client->connect("127.0.0.1", (int) $port);
} else {
    $client = new RedisCluster(null, ["127.0.0.1:$port"]);
}
$keys = array_map(fn($number) => "php-$mode:$number", range(1, 50));
$client->mset(array_combine($keys, $keys));
$counts = $client->multi()->incr("php-$mode")->incr("php-$mode")->exec();
exit($client->mget($keys) === $keys && $counts === [1, 2] ? 0 : 1);
