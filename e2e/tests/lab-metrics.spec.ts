import { expect, test } from "../support/fixtures";
import { Lab, type Metrics } from "../support/lab";

const PRESSES = Number(process.env.LAB_PRESSES ?? 12);
const SENDERS = ["Attacker", "User"];
const SURFACES = {
  "Sign-in": { policy: "auth", limit: 10, userButton: "Sign in" },
  Email: { policy: "email", limit: 5, userButton: "Get a link" },
  API: { policy: "api", limit: 10, userButton: "Call" },
};
/** The source that the metrics give for a decision made in an outage, by mode. */
const SOURCES = { allow: "unmetered", limit_locally: "local", share: "local", refuse: "unavailable" };
const MARKS = {
  served: "served",
  beyond: "served beyond the limit",
  refused: "rightly refused",
  "turned-away": "turned away",
  held: "still held back",
  late: "sent after the outage",
};
const NEW_SERVER: Metrics = { allowed: 0, allowedWithoutRedis: 0, refused: 0, alerts: 0, isRedisDown: false, sources: [] };

/** Reads the page's title and captions, and the metrics of both servers. */
async function read(lab: Lab) {
  const [name, , mode] = (await lab.requests.getByRole("heading").innerText()).split(" ");
  const surface = SURFACES[name as keyof typeof SURFACES];
  const captions = new Map<string, string>();
  for (const who of [...SENDERS, "Engineer"]) captions.set(who, await lab.caption(who).innerText());
  const count = (senders: string[], outcomes: string[]) => {
    const phrases = senders.flatMap((who) => captions.get(who)?.split(", ") ?? []);
    const wanted = phrases.filter((phrase) => outcomes.includes(phrase.replace(/^\d+ /, "")));
    return wanted.reduce((total, phrase) => total + parseInt(phrase), 0);
  };
  return {
    surface,
    mode: mode as keyof typeof SOURCES,
    count,
    // The metrics count a delayed link as refused once, however often it is tried, and then as allowed.
    allowed: (senders: string[]) => count(senders, [MARKS.served, MARKS.beyond, MARKS.late]),
    refused: (senders: string[]) => count(senders, [MARKS.refused, MARKS["turned-away"], MARKS.held, MARKS.late]),
    alerts: Number(/\d+/.exec(captions.get("Engineer") ?? "") ?? 0),
    servers: [await lab.metrics("A", surface.policy), await lab.metrics("B", surface.policy)],
  };
}

type Reading = Awaited<ReturnType<typeof read>>;

/** Only `senders` have new requests in the captions, and exactly those that the servers have counted since `before`. */
function checkWhatIsNew(before: Reading, after: Reading, senders: string[]) {
  const counted = (figure: "allowed" | "allowedWithoutRedis" | "refused" | "alerts") => {
    const total = ({ servers }: Reading) => servers.reduce((sum, server) => sum + server[figure], 0);
    return total(after) - total(before);
  };
  for (const figure of ["allowed", "refused"] as const) {
    expect(after[figure](senders) - before[figure](senders), figure).toBe(counted(figure));
    for (const other of SENDERS.filter((who) => !senders.includes(who))) {
      expect(after[figure]([other]), `${figure} of ${other}`).toBe(before[figure]([other]));
    }
  }
  const newlyBeyond = after.count(SENDERS, [MARKS.beyond]) - before.count(SENDERS, [MARKS.beyond]);
  expect(newlyBeyond, "beyond the limit").toBeLessThanOrEqual(counted("allowedWithoutRedis"));
  expect(after.alerts - before.alerts, "alerts").toBe(counted("alerts"));
}

/** The marks, the system and the highlighted mode agree with the captions and the servers. */
async function checkThePage(lab: Lab, now: Reading) {
  for (const [mark, words] of Object.entries(MARKS)) await expect(lab.marks(mark)).toHaveCount(now.count(SENDERS, [words]));
  await expect(lab.marks("alert")).toHaveCount(now.alerts);
  await expect(lab.button(now.mode)).toHaveAttribute("aria-pressed", "true");
  for (const server of now.servers) {
    await expect(lab.part("Redis")).toContainText(server.isRedisDown ? "down" : "keeps the counts");
    for (const source of server.sources) expect(["redis", "cache", "local", SOURCES[now.mode]]).toContain(source);
  }
  if (!(await lab.requests.innerText()).includes("The count starts again")) {
    expect(now.count(["Attacker"], [MARKS.beyond])).toBe(Math.max(0, now.allowed(["Attacker"]) - now.surface.limit));
  }
}

test("whatever is pressed, each caption agrees with the servers' own metrics", async ({ demo, visit }) => {
  let seed = Number(process.env.SEED ?? Date.now()) % 2147483646 || 1;
  console.log(`SEED=${seed}`);
  const oneOf = (names: string[]) => names[(seed = (seed * 48271) % 2147483647) % names.length] ?? "";
  const lab = await Lab.open(await visit(demo));
  const empty = await read(lab);
  let before = empty;

  // Every run begins with an outage of some surface and mode, and with traffic in it.
  const opening = [oneOf(Object.keys(SURFACES)), oneOf(Object.keys(SOURCES)), "Kill Redis", "Attack"];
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
    const newSystem = oneOf([...Object.keys(SURFACES), ...Object.keys(SOURCES), tourButton, "Start again", "Reset the demo"]);
    let name = opening[presses] ?? oneOf([...Object.keys(sendersOf), "Attack", newSystem]);
    // The comparison has a test of its own, and a full picture takes no more requests.
    if (name === "Compare" || (await lab.button(name).isDisabled())) name = "Start again";

    await test.step(name, async () => {
      await lab.press(name);
      const after = await read(lab);
      await checkThePage(lab, after);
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
