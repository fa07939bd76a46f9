// Decisions on PostgreSQL. Arguments: its URL, callers, keys, seconds, instances, and the connections of each.
import { Pool } from "pg";
import { RateLimiterPostgres } from "rate-limiter-flexible";
import { after, call } from "./callers.js";
import { LIMIT } from "./limiter.js";

const [callers, keys, seconds, instances, max] = process.argv.slice(3).map(Number);
const pools = Array.from({ length: instances }, () => new Pool({ connectionString: process.argv[2], max }));

// This is the library's own table. One statement fills it, since a pass over the keys would take half a minute.
await pools[0].query(`
  DROP TABLE IF EXISTS rlflx;
  CREATE TABLE rlflx (key varchar(255) PRIMARY KEY, points integer NOT NULL DEFAULT 0, expire bigint);
  INSERT INTO rlflx
  SELECT format('rlflx:10.%s.%s.%s', k >> 16, (k >> 8) & 255, k & 255), 0, ${Date.now() + 3_600_000}
  FROM generate_series(0, ${keys - 1}) AS k`);
const limiters = pools.map(
  (storeClient) => new RateLimiterPostgres({ storeClient, tableCreated: true, points: LIMIT, duration: 3600 }),
);

const warmUp = await call(limiters, callers, keys, (decisions) => decisions >= 1000);
const run = await call(limiters, callers, keys, after(seconds));
const counted = await pools[0].query("SELECT FROM rlflx HAVING SUM(points) = $1 AND COUNT(*) = $2", [
  warmUp.decisions + run.decisions,
  keys,
]);
if (counted.rowCount !== 1) {
  throw new Error("the counts differ from the decisions");
}
console.log(JSON.stringify(run));
await Promise.all(pools.map((pool) => pool.end()));
