// The twin of `GET /api/v1/policies`: the same limit, body and rate-limit headers.
import cluster from "node:cluster";
import { once } from "node:events";
import express from "express";
import { LIMIT, connect } from "./limiter.js";

const { LISTEN = "", REDIS_URL = "", BODY = "", PROCESSES = "1" } = process.env;

if (cluster.isPrimary) {
  // The workers end with this process.
  await Promise.all(Array.from({ length: Number(PROCESSES) }, () => once(cluster.fork(), "listening")));
  console.log("listening");
} else {
  const { limiter } = await connect(REDIS_URL, true);
  const app = express().disable("x-powered-by").disable("etag").set("trust proxy", "loopback");
  app.get("/api/v1/policies", async (request, response) => {
    const { remainingPoints, msBeforeNext } = await limiter.consume(request.ip ?? "");
    const seconds = Math.ceil(msBeforeNext / 1000);
    response.set({
      "RateLimit-Policy": `"api";q=${LIMIT};w=3600`,
      RateLimit: `"api";r=${remainingPoints};t=${seconds};a=${remainingPoints};w=${seconds}`,
      "X-RateLimit-Limit": LIMIT,
      "X-RateLimit-Remaining": remainingPoints,
      "X-RateLimit-Reset": Math.ceil((Date.now() + msBeforeNext) / 1000),
    });
    response.type("json").send(BODY);
  });
  const [host, port] = LISTEN.split(":");
  app.listen(Number(port), host);
}
