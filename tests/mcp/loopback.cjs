// Preloaded into servers that would listen on every interface, to keep them on 127.0.0.1.
const { Server } = require("node:net");
const listen = Server.prototype.listen;
Server.prototype.listen = function (port, ...rest) {
  // With a host's name `listen` binds a tick later, and the suite reads its port at once.
  const handle = require("node:net")._createServerHandle("127.0.0.1", Number(port), 4);
  return listen.call(this, handle, ...rest.filter((item) => typeof item === "function"));
};
