// tests/ilp/peer.js with a customer that pauses before each packet, so that a payment is slow and takes little CPU.
const { setTimeout: sleep } = require("node:timers/promises");
const stream = require("../ilp/node_modules/ilp-protocol-stream");

const connect = stream.createConnection;
stream.createConnection = (options) => {
  const send = options.plugin.sendData.bind(options.plugin);
  options.plugin.sendData = (data) => sleep(250).then(() => send(data));
  return connect(options);
};
require("../ilp/peer.js");
