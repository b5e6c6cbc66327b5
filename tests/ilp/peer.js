// One side of a payment: an unmodified ilp-connector, and its customer.
//
//   node peer.js payee PEERING                      prints its address and secret, and its books after each payment
//   node peer.js payer PEERING CREDENTIALS AMOUNT   prints its progress, and then its books
//   node peer.js probe PEERING CREDENTIALS BYTES    sends one Prepare with so much data, which comes back in the Fulfill
//   node peer.js bridge PEERING PEERING             a connector between the payee's side and the payer's
//
// PEERING is JSON: the plugin and the options of the connector's account for the other. A payment goes in packets of 100.
const { createHash } = require("node:crypto");
const { setTimeout: sleep } = require("node:timers/promises");
const { createApp } = require("ilp-connector");
const packets = require("ilp-packet");
const Btp = require("ilp-plugin-btp");
const stream = require("ilp-protocol-stream");

const [role, peering, credentials, quantity] = process.argv.slice(2);
const [ours, theirs] = role === "payee" ? ["test.b", "test.a"] : ["test.a", "test.b"];
const port = role === "payee" ? 7002 : 7001;
const say = (line) => console.log(JSON.stringify(line));
const RATES = { backend: "one-to-one", spread: 0 };
const FULFILLMENT = Buffer.alloc(32, 7);

function account(relation, settings) {
  return {
    relation,
    assetCode: "XRP",
    assetScale: 6,
    maxPacketAmount: "100",
    rateLimit: { refillCount: 1e9 },
    balance: { maximum: "1000000000" },
    sendRoutes: false,
    receiveRoutes: false,
    ...settings,
  };
}

function bridge(inside, outside) {
  return createApp({
    ...RATES,
    ilpAddress: "test.bridge",
    routes: [
      { targetPrefix: "test.b", peerId: "inside" },
      { targetPrefix: "test.a", peerId: "outside" },
    ],
    accounts: { inside: account("peer", JSON.parse(inside)), outside: account("peer", JSON.parse(outside)) },
  }).listen();
}

async function startConnector() {
  const listener = { secret: "customer", wsOpts: { host: "127.0.0.1", port } };
  const app = createApp({
    ...RATES,
    ilpAddress: ours,
    adminApi: true,
    adminApiHost: "127.0.0.1",
    adminApiPort: port + 100,
    routes: [{ targetPrefix: theirs, peerId: "peer" }],
    accounts: {
      peer: account("peer", JSON.parse(peering)),
      customer: account("child", { plugin: "ilp-plugin-btp", options: { listener } }),
    },
  });
  const plugin = new Btp({ server: `btp+ws://:customer@127.0.0.1:${port}`, reconnectInterval: 50 });
  const listening = app.listen();
  await plugin.connect();
  // The connector waits for its peer, which may need the payee's credentials first.
  if (role !== "payee") await listening;
  return plugin;
}

async function books() {
  const { accounts } = await (await fetch(`http://127.0.0.1:${port + 100}/balance`)).json();
  return { customer: Number(accounts.customer.balance), peer: Number(accounts.peer.balance) };
}

async function receive(plugin) {
  // STREAM gets all but the probes.
  const register = plugin.registerDataHandler.bind(plugin);
  plugin.registerDataHandler = (handler) =>
    register(async (data) => {
      const prepare = packets.deserializeIlpPrepare(data);
      if (!prepare.destination.endsWith(".probe")) return handler(data);
      return packets.serializeIlpFulfill({ fulfillment: FULFILLMENT, data: prepare.data });
    });
  const server = await stream.createServer({ plugin });
  server.on("connection", (connection) =>
    connection.on("stream", (incoming) => {
      incoming.setReceiveMax(1e9);
      incoming.on("end", async () => say({ received: Number(incoming.totalReceived), books: await books() }));
      incoming.resume();
    }),
  );
  const { destinationAccount, sharedSecret } = server.generateAddressAndSecret();
  say({ destinationAccount, sharedSecret: sharedSecret.toString("hex") });
}

async function probe(plugin, data) {
  const prepare = {
    amount: "0",
    executionCondition: createHash("sha256").update(FULFILLMENT).digest(),
    expiresAt: new Date(Date.now() + 30000),
    destination: "test.b.customer.probe",
    data,
  };
  return packets.deserializeIlpReply(await plugin.sendData(packets.serializeIlpPrepare(prepare)));
}

async function pay(plugin) {
  const { destinationAccount, sharedSecret } = JSON.parse(credentials);
  const secret = Buffer.from(sharedSecret, "hex");
  const connection = await stream.createConnection({ plugin, destinationAccount, sharedSecret: secret, slippage: 0 });
  const outgoing = connection.createStream();
  const start = performance.now();
  outgoing.on("outgoing_money", () => say({ progress: Number(outgoing.totalSent) }));
  await outgoing.sendTotal(quantity, { timeout: 600000 });
  const seconds = (performance.now() - start) / 1000;
  await connection.end();
  say({ sent: Number(outgoing.totalSent), seconds, books: await books() });
}

async function main() {
  if (role === "bridge") return bridge(peering, credentials);
  const plugin = await startConnector();
  if (role === "payee") return receive(plugin);
  while (!(await probe(plugin, Buffer.alloc(0))).fulfillment) await sleep(50);
  if (role === "payer") {
    await pay(plugin);
  } else {
    const data = Buffer.alloc(Number(quantity), "payment");
    say({ echoed: (await probe(plugin, data)).data.equals(data) });
  }
  process.exit(0);
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
