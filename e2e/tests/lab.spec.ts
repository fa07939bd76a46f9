import { ANA, expect, test, type Person } from "../support/fixtures";

const lane = (visitor: Person, name: string) => visitor.region(name).getByRole("definition");

async function openLab(visitor: Person) {
  // The island polls once it is alive.
  await Promise.all([visitor.page.waitForResponse("/lab/state"), visitor.page.goto("/lab")]);
}

/** The button, the lane, and then its allowed, refused and unmetered totals. */
const TOUR: [string, string, number[]][] = [
  ["Guess passwords", "Auth", [9, 3, 0]],
  ["Flood a mailbox", "Email", [5, 2, 0]],
  ["Hammer the API", "API", [100, 5, 0]],
  ["Kill Redis", "API", [100, 5, 0]],
  ["Guess again", "Auth", [9, 15, 0]],
  ["Guess from a new address", "Auth", [18, 18, 0]],
  ["Flood the mailbox again", "Email", [5, 2, 7]],
  ["Hammer the API again", "API", [100, 5, 105]],
  ["Restart Redis, empty", "API", [100, 5, 105]],
  ["Guess once more", "Auth", [18, 30, 0]],
  ["Hammer the API once more", "API", [200, 10, 105]],
];

test("the tour goes through the lock, the outage and the recovery", async ({ demo, visit }) => {
  const visitor = await visit(demo);
  await openLab(visitor);
  const tour = visitor.region("Tour");
  for (const [index, [button, name, totals]] of TOUR.entries()) {
    await tour.getByRole("button", { name: button, exact: true }).click();
    await expect(tour).toContainText(`${index + 1} of 11 steps done`);
    await expect(tour).toContainText("Who pays:");
    await expect(lane(visitor, name)).toHaveText(totals.map(String));
    await expect(visitor.region("Redis")).toContainText(index >= 3 && index < 8 ? "killed" : "running");
    if (index === 8 && process.env.SCREENSHOTS) {
      await visitor.page.screenshot({ path: `${process.env.SCREENSHOTS}/lab.png`, fullPage: true });
    }
  }
  await expect(visitor.region("Events")).toContainText(/store_up.*store_down.*violation|store_up.*violation.*store_down/);
  await expect(visitor.region("API").locator("path.allowed")).toHaveAttribute("d", /^M\d/);

  await visitor.page.goto("/");
  await expect(visitor.region("Sign-in")).toContainText("10 of 10 left");
  await expect(visitor.region("API")).toContainText("100 of 100 left");
});

test("a frozen Redis opens the breaker, and one button resets the demo", async ({ demo, visit }) => {
  const visitor = await visit(demo);
  const press = (name: string) => visitor.page.getByRole("button", { name, exact: true }).click();
  await visitor.guess(ANA, 10);
  await openLab(visitor);

  await press("Freeze");
  await expect(visitor.region("Redis")).toContainText("breaker is open");
  await press("Send 7 mails");
  await expect(lane(visitor, "Email")).toHaveText(["0", "0", "7"]);
  await press("Guess 12 times");
  await expect(lane(visitor, "Auth")).toHaveText(["9", "3", "0"]);

  await press("Reset the demo");
  await expect(lane(visitor, "Auth")).toHaveText(["0", "0", "0"]);
  await expect(visitor.region("Redis")).toContainText("breaker is closed");
  await press("Guess 12 times");
  await expect(lane(visitor, "Auth")).toHaveText(["9", "3", "0"]);
  await visitor.signIn(ANA);
});

test.describe("with scripts off", () => {
  test.use({ javaScriptEnabled: false });

  test("the lab's buttons still work", async ({ demo, visit }) => {
    const visitor = await visit(demo);
    await visitor.page.goto("/lab");
    await visitor.submit("Guess passwords");
    await expect(lane(visitor, "Auth")).toHaveText(["9", "3", "0"]);
  });
});
