import { ANA, HOME, OFFICE, PASSWORD, expect, repeat, test } from "../support/fixtures";

for (const javaScriptEnabled of [true, false]) {
  test.describe(`with scripts ${javaScriptEnabled ? "on" : "off"}`, () => {
    test.use({ javaScriptEnabled });

    test("ten wrong passwords lock that address, and no other", async ({ site, visit }) => {
      const ana = await visit(site.url, OFFICE);
      const stale = await visit(site.url, OFFICE);
      await stale.page.goto("/login");

      expect(await ana.guess(ANA, 9)).toEqual(repeat(401, 9));
      await expect(ana.alert).toContainText("1 try left, then sign-in pauses for 30 minutes");
      await expect(ana.field("Email")).toHaveValue(ANA);
      await expect(ana.field("Password")).toBeEmpty();

      const tenth = await ana.tryPassword(ANA, "a guess");
      expect(tenth.status()).toBe(429);
      expect(tenth.headers()["retry-after"]).toMatch(/^(1800|179\d)$/);
      for (const words of ["wrong passwords", "try again in 30 minutes", "would last 1 hour", "help@example.com", OFFICE]) {
        await expect(ana.main).toContainText(words);
      }
      await expect(ana.page.getByRole("timer")).toHaveCount(javaScriptEnabled ? 1 : 0);

      expect((await stale.tryPassword(ANA, PASSWORD)).status()).toBe(429);
      await (await visit(site.url, HOME)).signIn(ANA);
    });
  });
}

test.describe("with short locks", () => {
  test.use({ settings: { AUTH_LIMIT: "2/15m", AUTH_LOCKOUT: "2s,3s,4s,5s" } });

  test("the ladder climbs, each next step is announced, and the form comes back", async ({ site, visit }) => {
    const ana = await visit(site.url, OFFICE);
    for (const [now, next] of [[2, 3], [3, 4], [4, 5], [5, 5]]) {
      await ana.guess(ANA, 1);
      await expect(ana.alert).toContainText(`pauses for ${now} seconds`);

      // Read on its way to the browser, since the page itself is soon gone.
      let lockPage = "";
      await ana.page.route("/login*", async (route) => {
        const response = await route.fetch();
        lockPage = (await response.text()).replaceAll("<!>", "");
        await route.fulfill({ response });
      }, { times: 1 });
      const wait = Number((await ana.tryPassword(ANA, "a guess")).headers()["retry-after"]);
      expect([now, now! - 1]).toContain(wait);
      expect(lockPage).toContain(`would last ${next} seconds`);
      await expect(ana.heading).toHaveText("Sign in");
    }
    await ana.signIn(ANA);
  });
});

test("the countdown ticks outside any live region", async ({ site, visit }) => {
  const ana = await visit(site.url, OFFICE);
  await ana.page.clock.install();
  await ana.guess(ANA, 10);
  await expect(ana.page.getByRole("timer")).toHaveText(/^(30:00|29:\d\d)$/);
  await ana.page.clock.fastForward("10:00");
  await expect(ana.page.getByRole("timer")).toHaveText(/^19:\d\d$/);
  await expect(ana.main).toContainText("try again in 20 minutes");
  await expect(ana.page.locator("[aria-live], [role=alert], [role=status]")).toHaveCount(0);
});

test("of seven mails, five arrive and two are refused with the wait", async ({ site, visit }) => {
  const ana = await visit(site.url, HOME);
  await ana.signIn(ANA);
  await site.mailbox.waitFor("new browser");

  const statuses = [];
  for (let n = 2; n <= 7; n++) statuses.push(await ana.sendNote(`Note <b>${n}</b>`));
  expect(statuses).toEqual([...repeat(200, 4), 429, 429]);
  await expect(ana.alert).toContainText(/Try again in (1 hour|5\d minutes)/);
  await expect(ana.field("Subject")).toHaveValue("Note <b>7</b>");
  await expect(ana.field("Note")).toHaveValue("Hello.");
  await expect(ana.main).toContainText("0 of 5 left");

  await expect(async () => {
    await ana.page.goto("/notifications");
    expect(await ana.page.locator(".badge").allTextContents()).toEqual(Array(5).fill("sent"));
  }).toPass();
  expect(site.mailbox.about("")).toHaveLength(5);
  await expect(ana.region("Mail to you")).toContainText("Note <b>5</b>");
});

test("of 105 API calls by one user, on two addresses and instances, 100 are served", async ({ site, visit }) => {
  const office = await visit(site.url, OFFICE);
  const home = await visit(await site.addInstance(), HOME);
  await office.signIn(ANA);
  await home.signIn(ANA);

  await office.page.getByRole("button", { name: "Make a call" }).click();
  await expect(office.region("API")).toContainText("99 of 100 left");
  const statuses = await Promise.all([office, home].map((person) => person.callApi("/api/v1/me", 52)));
  expect(statuses.flat().sort()).toEqual([...repeat(200, 99), ...repeat(429, 5)]);
  await home.page.reload();
  await expect(home.region("API")).toContainText("0 of 100 left");
});

test("the home page shows the rate that applies, and its button finds a change", async ({ site, visit }) => {
  const guest = await visit(site.url, OFFICE);
  const reloadUntil = (text: string) =>
    expect(async () => {
      await guest.page.goto("/");
      expect(await guest.region("API").textContent()).toContain(text);
    }).toPass();
  const call = () => guest.page.getByRole("button", { name: "Make a call" }).click();

  site.limits("set api 20/1h --everyone");
  await reloadUntil("20 of 20 left");
  await call();
  await expect(guest.region("API")).toContainText("19 of 20 left");

  site.limits("exempt --ip 203.0.113.0/24");
  await expect.poll(async () => (await guest.page.request.get("/")).text()).toContain("Exempt");
  await call();
  await expect(guest.region("API")).toContainText("Exempt");
  await reloadUntil("Exempt");
  await expect(guest.region("Sign-in")).toContainText("does not apply to your address");
});

test.describe("with two API calls in six seconds", () => {
  test.use({ settings: { API_LIMIT: "2/6s" } });

  test("the button's refusal is a 429 on the network, and a wait on the page", async ({ site, visit }) => {
    const guest = await visit(site.url, OFFICE);
    await guest.page.goto("/");
    const call = async () => {
      const [response] = await Promise.all([guest.page.waitForResponse("/fn/make-a-call"), guest.button("Make a call").click()]);
      return response;
    };
    await expect(async () => {
      const response = await call();
      expect(response.status()).toBe(429);
      expect(response.headers()["retry-after"]).toMatch(/^[3-6]$/);
    }).toPass({ intervals: [0] });

    const refusal = guest.region("API").getByRole("alert");
    await expect(refusal).toHaveText(/^The call was refused. Try again in [1-6] seconds?\.$/);
    await expect(refusal).toHaveCount(0);
    await expect(guest.region("API")).toContainText("2 of 2 left");
    expect((await call()).status()).toBe(200);
  });
});

test("with Redis killed, API and mail pass and guessing still locks; then the limits return", async ({ site, visit }) => {
  const ana = await visit(site.url, HOME);
  await ana.signIn(ANA);
  await site.redis.kill();
  await site.logs("store_down");

  expect(await ana.callApi("/api/v1/me", 105)).toEqual(repeat(200, 105));
  for (let n = 1; n <= 7; n++) expect(await ana.sendNote("Unmetered")).toBe(200);
  await site.mailbox.waitFor("Unmetered", 7);
  await ana.follow("Back to your notifications");
  await expect(ana.main).toContainText("Not counted");
  const guesser = await visit(site.url, OFFICE);
  expect(await guesser.guess(ANA, 10)).toEqual([...repeat(401, 9), 429]);

  await site.redis.startEmpty();
  await site.logs("store_up");
  expect((await ana.callApi("/api/v1/me", 105)).sort()).toEqual([...repeat(200, 100), ...repeat(429, 5)]);
  await guesser.isLockedOut();
});
