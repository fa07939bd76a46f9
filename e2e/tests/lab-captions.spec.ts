import { expect, test } from "../support/fixtures";
import { Lab, type Metrics } from "../support/lab";

const PRESSES = Number(process.env.LAB_PRESSES ?? 12);
const SENDERS = ["Attacker", "User"];
const SURFACES = {
  "Sign-in": { policy: "auth", limit: 10, userButton: "Sign in", attacker: "Guesses an account's password. Served means that the server checked it." },
  Email: { policy: "email", limit: 5, userButton: "Get a link", attacker: "Sends spam to one mailbox." },
  API: { policy: "api", limit: 10, userButton: "Call", attacker: "Sends our servers far too many calls." },
};
/** For each mode: the source that the metrics give for a decision in an outage, and what a server's box then says. */
const MODES = {
  allow: { source: "unmetered", box: "counts nothing" },
  limit_locally: { source: "local", box: "counts in its own memory" },
  share: { source: "local", box: "counts in its own memory" },
  refuse: { source: "unavailable", box: "refuses everyone" },
  database: { source: "database", box: "counts in the database" },
};
/** The class of each mark, and its words in the table of requests. */
const MARKS = {
  served: "served within the limit",
  beyond: "served beyond the limit",
  refused: "refused",
  "turned-away": "honest, but turned away",
  held: "still held back",
  late: "served late",
};
const SERVED = [MARKS.served, MARKS.beyond, MARKS.late];
const NEW_SERVER: Metrics = { allowed: 0, refused: 0, alerts: 0, isRedisDown: false, sources: [] };

interface Row {
  who: string;
  server: string;
  what: string;
}

/** How many requests of these senders had one of these outcomes. */
function count(rows: Row[], senders: string[], outcomes: string[]): number {
  const isWanted = ({ who, what }: Row) => senders.includes(who) && outcomes.includes(what.replace(/^\d+ |, with a write.*/g, ""));
  return rows.filter(isWanted).reduce((total, { what }) => total + parseInt(what), 0);
}

const counted = (number: number, noun: string) => `${String(number)} ${noun}${number === 1 ? "" : "s"}`;

/** Reads the page's title and its table of requests, and the metrics of both servers. */
async function read(lab: Lab) {
  const [, name = "", mode] = /^(\S+) (?:under|in the) (\S+)/.exec(await lab.requests.getByRole("heading").innerText()) ?? [];
  const surface = SURFACES[name as keyof typeof SURFACES];
  const cells = await lab.requests.locator("tbody tr").evaluateAll((all) => all.map((row) => [...row.children].map((cell) => cell.textContent)));
  const rows = cells.map(([who = "", server = "", what = ""]) => ({ who, server, what }));
  return {
    surface,
    mode: mode as keyof typeof MODES,
    rows,
    // The metrics count a delayed link as refused once, however often it is tried, and then as allowed.
    allowed: (senders: string[]) => count(rows, senders, SERVED),
    refused: (senders: string[]) => count(rows, senders, [MARKS.refused, MARKS["turned-away"], MARKS.held, MARKS.late]),
    alerts: rows.filter(({ who }) => who === "Engineer").length,
    servers: [await lab.metrics("A", surface.policy), await lab.metrics("B", surface.policy)],
  };
}

type Reading = Awaited<ReturnType<typeof read>>;

/** Only `senders` have new requests in the table, and exactly those that the servers have counted since `before`. */
function checkWhatIsNew(before: Reading, after: Reading, senders: string[]) {
  const added = (figure: "allowed" | "refused" | "alerts") => {
    const total = ({ servers }: Reading) => servers.reduce((sum, server) => sum + server[figure], 0);
    return total(after) - total(before);
  };
  for (const figure of ["allowed", "refused"] as const) {
    expect(after[figure](senders) - before[figure](senders), figure).toBe(added(figure));
    for (const other of SENDERS.filter((who) => !senders.includes(who))) {
      expect(after[figure]([other]), `${figure} of ${other}`).toBe(before[figure]([other]));
    }
  }
  expect(after.alerts - before.alerts, "alerts").toBe(added("alerts"));
}

/** The start of a sender's caption. Only the attacker's requests beyond the first `limit` are beyond the limit. */
function phrasesOf(who: string, { rows, surface }: Reading): string[] {
  const of = (...outcomes: string[]) => count(rows, [who], outcomes);
  const figures: [number, string][] = [
    [of(...SERVED), "served"],
    [who === "Attacker" ? of(...SERVED) - surface.limit : 0, "of them beyond the limit"],
    [of(MARKS.late), "of them late"],
    [of(MARKS.held), "still held back"],
    [of(MARKS.refused), "refused"],
    [of(MARKS["turned-away"]), "turned away"],
  ];
  const phrases = figures.filter(([number]) => number > 0).map(([number, words]) => `${String(number)} ${words}`);
  return phrases.length > 0 ? phrases : ["nothing sent yet"];
}

/** Each caption has exactly the words that the table, the metrics and the database bear out. */
async function checkTheCaptions(lab: Lab, now: Reading) {
  const { rows, surface, mode } = now;
  const locksOf = (sender: string) => rows.filter(({ who, what }) => who === sender && what === "locked for 30 minutes");
  const [attacker, user] = [phrasesOf("Attacker", now), phrasesOf("User", now)];
  let hint = surface.attacker;

  const [lock] = locksOf("Attacker");
  if (lock) {
    const servedSince = count(rows.slice(rows.indexOf(lock)), ["Attacker"], SERVED);
    attacker.push(servedSince ? `locked by server ${lock.server} but then served ${counted(servedSince, "more time")}` : lock.what);
    if (servedSince) hint += " Without Redis, a lock takes up to 2 seconds to reach the other server.";
  }
  const lockedUsers = locksOf("User").length;
  if (lockedUsers) user.push(`${counted(lockedUsers, "user")} locked for 30 minutes`);
  await expect(lab.part("Database")).toContainText(` ${counted(lockedUsers + (lock ? 1 : 0), "lock")}`);

  const sent = (senders: string[]) => count(rows, senders, Object.values(MARKS));
  const writes = `written to by ${String(now.allowed(SENDERS))} of ${counted(sent(SENDERS), "request")}`;
  const engineer = now.alerts ? `woken by ${counted(now.alerts, "alert")}` : "no alert";
  const expected = [attacker.join(", "), user.join(", "), ...(mode === "database" ? [writes] : []), engineer];
  await expect(lab.requests.locator(".result")).toHaveText(expected);
  await expect(lab.requests.locator(".captions .hint").first()).toHaveText(hint);
  for (const who of SENDERS) {
    await expect(lab.part(who).locator("span")).toHaveText(sent([who]) ? `${String(now.allowed([who]))} of ${String(sent([who]))} served` : "idle");
  }
}

/** The marks, the system and the highlighted mode agree with the table and the servers. */
async function checkTheDrawings(lab: Lab, now: Reading) {
  for (const [mark, words] of Object.entries(MARKS)) await expect(lab.marks(mark)).toHaveCount(count(now.rows, SENDERS, [words]));
  await expect(lab.marks("alert")).toHaveCount(now.alerts);
  const usesRedis = now.mode !== "database";
  await expect(lab.marks("wrote")).toHaveCount(usesRedis ? 0 : now.allowed(SENDERS));
  await expect(lab.button(now.mode)).toHaveAttribute("aria-pressed", "true");

  const { source, box } = MODES[now.mode];
  for (const [index, server] of now.servers.entries()) {
    await expect(lab.part("Redis").locator("span")).toHaveText(server.isRedisDown ? "down" : usesRedis ? "keeps the counts" : "not needed");
    await expect(lab.part(index ? "Server B" : "Server A").locator("span")).toHaveText(usesRedis && !server.isRedisDown ? "counts in Redis" : box);
    for (const found of server.sources) expect([...(usesRedis ? ["redis"] : []), "cache", "local", source]).toContain(found);
    if (!server.isRedisDown) expect(count(now.rows, SENDERS, [MARKS.held]), "links still held back").toBe(0);
  }
}

test("whatever is pressed, each caption's words and figures agree with the servers' own metrics", async ({ demo, visit }) => {
  let seed = Number(process.env.SEED ?? Date.now()) % 2147483646 || 1;
  console.log(`SEED=${seed}`);
  const oneOf = (names: string[]) => names[(seed = (seed * 48271) % 2147483647) % names.length] ?? "";
  const lab = await Lab.open(await visit(demo));
  const empty = await read(lab);
  let before = empty;

  // Every run begins with an outage of some surface and mode, and with traffic in it.
  const opening = [oneOf(Object.keys(SURFACES)), oneOf(Object.keys(MODES)), "Kill Redis", "Attack"];
  for (let presses = 0; presses < PRESSES; presses++) {
    const isRedisDown = before.servers.some((server) => server.isRedisDown);
    const sendersOf: Record<string, string[]> = {
      Attack: ["Attacker"],
      [before.surface.userButton]: ["User"],
      // Links that were held back arrive when Redis is back.
      [isRedisDown ? "Start Redis" : "Kill Redis"]: ["User"],
      [oneOf(["Restart A", "Restart B"])]: [],
    };
    const tourButton = await lab.visitor.region("Tour").getByRole("button").first().innerText();
    const newSystem = oneOf([...Object.keys(SURFACES), ...Object.keys(MODES), tourButton, "Start again", "Reset the demo"]);
    let name = opening[presses] ?? oneOf([...Object.keys(sendersOf), "Attack", newSystem]);
    // The comparison has a test of its own, and a full picture takes no more requests.
    if (name === "Compare" || (await lab.button(name).isDisabled())) name = "Start again";

    await test.step(name, async () => {
      await lab.press(name);
      const after = await read(lab);
      await checkTheCaptions(lab, after);
      await checkTheDrawings(lab, after);
      if (name.startsWith("Restart")) before.servers[name === "Restart A" ? 0 : 1] = NEW_SERVER;
      const senders = sendersOf[name];
      if (senders) {
        checkWhatIsNew(before, after, senders);
      } else if ((await lab.marks("restart").count()) === 0) {
        // This is a new system. If the tour has restarted one of its servers, that one's metrics are gone.
        checkWhatIsNew({ ...empty, servers: [NEW_SERVER, NEW_SERVER] }, after, SENDERS);
      }
      before = after;
    });
  }
});
