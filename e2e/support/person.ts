import { expect, type Locator, type Page, type Response } from "@playwright/test";
import { PASSWORD } from "./site";

/** A request that DevTools is holding back. */
interface Paused {
  requestId: string;
  request: { url: string; method: string; headers: Record<string, string>; postData?: string };
}

/** Someone with a browser of their own. */
export class Person {
  constructor(readonly page: Page) {}

  get heading(): Locator {
    return this.page.getByRole("heading", { level: 1 });
  }

  get main(): Locator {
    return this.page.getByRole("main");
  }

  get alert(): Locator {
    return this.page.getByRole("alert");
  }

  field(label: string): Locator {
    return this.page.getByLabel(label, { exact: true });
  }

  region(name: string): Locator {
    return this.page.getByRole("region", { name, exact: true });
  }

  async fill(fields: Record<string, string>): Promise<void> {
    for (const [label, value] of Object.entries(fields)) {
      await this.field(label).fill(value);
    }
  }

  /** Fills in a form, presses its button, and returns the page that it leads to. */
  async submit(button: string, fields: Record<string, string> = {}): Promise<Response> {
    await this.fill(fields);
    const [answer] = await Promise.all([
      this.page.waitForResponse((response) => response.request().isNavigationRequest() && response.status() !== 303),
      this.page.waitForEvent("load"),
      this.page.getByRole("button", { name: button }).click(),
    ]);
    return answer;
  }

  /** The second click comes once the server has done the first, and before its answer is back. */
  async clickTwice(button: string): Promise<void> {
    const target = this.page.getByRole("button", { name: button });
    await target.scrollIntoViewIfNeeded();
    const { x, y, width, height } = (await target.boundingBox())!;
    const click = () => this.page.mouse.click(x + width / 2, y + height / 2);

    // Playwright's own routing would hand the browser the cookies of the answer that it holds back.
    const devtools = await this.page.context().newCDPSession(this.page);
    await devtools.send("Fetch.enable", { patterns: [{ resourceType: "Document" }] });
    const paused = () => new Promise<Paused>((resolve) => devtools.once("Fetch.requestPaused", resolve));
    const [{ request }] = await Promise.all([paused(), click()]);
    const cookie = (await this.page.context().cookies()).map(({ name, value }) => `${name}=${value}`).join("; ");
    const headers = { ...request.headers, cookie };
    await fetch(request.url, { method: request.method, headers, body: request.postData ?? "", redirect: "manual" });

    const [{ requestId }] = await Promise.all([paused(), click()]);
    await Promise.all([devtools.send("Fetch.continueRequest", { requestId }), devtools.send("Fetch.disable")]);
  }

  async tryPassword(email: string, password: string): Promise<Response> {
    if (!(await this.field("Password").isVisible())) await this.page.goto("/login?other");
    return this.submit("Sign in", { Email: email, Password: password });
  }

  async signIn(email: string, password = PASSWORD): Promise<void> {
    await this.tryPassword(email, password);
    await this.isSignedInAs(email);
  }

  async isSignedInAs(email: string): Promise<void> {
    await expect(this.main).toContainText(`signed in as ${email}`);
  }

  /** Returns the status of each wrong password. */
  async guess(email: string, times: number): Promise<number[]> {
    const statuses = [];
    while (statuses.length < times) statuses.push((await this.tryPassword(email, "a guess")).status());
    return statuses;
  }

  async isLockedOut(): Promise<void> {
    await this.page.goto("/login");
    await expect(this.heading).toHaveText("Sign-in is paused");
  }

  async sendNote(subject: string): Promise<number> {
    await this.page.goto("/notifications");
    return (await this.submit("Send the note", { Subject: subject, Note: "Hello." })).status();
  }

  /** Calls the API from the page, and returns the statuses. */
  callApi(path: string, times: number): Promise<number[]> {
    return this.page.evaluate(
      ({ path, times }) => Promise.all(Array.from({ length: times }, async () => (await fetch(path)).status)),
      { path, times },
    );
  }
}

export const repeat = (status: number, times: number): number[] => Array<number>(times).fill(status);
