// Usage: node client.js plain|cluster PORT
const assert = require("assert");
const { createClient, createCluster } = require("redis");

async function main(mode, port) {
  const url = `redis://127.0.0.1:${port}`;
  const client = mode === "plain" ? createClient({ url }) : createCluster({ rootNodes: [{ url }] });
  await client.connect();
  const keys = [...Array(50).keys()].map((number) => `node-${mode}:${number}`);
  await Promise.all(keys.map((key) => client.set(key, key)));
  assert.deepEqual(await Promise.all(keys.map((key) => client.get(key))), keys);
  assert.deepEqual(await client.multi().incr(`{${mode}}node`).incr(`{${mode}}node`).exec(), [1, 2]);
  if (mode === "plain") assert.deepEqual(await client.mGet(keys), keys);
  await client.disconnect();
}

main(...process.argv.slice(2));
