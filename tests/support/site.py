"""Drives the server's site in a browser, with verdicts that the test gives."""

from assay.verdict import Speedup, Times, Timing, WorkloadResult

MARKUP = "<img src=x onerror=alert(1)></pre><b>bold</b>"
FAULTS_OF_LAYOUT = """() => {
    const isBroken = (node, { index, 0: word }) => {
        const range = new Range();
        range.setStart(node, index);
        range.setEnd(node, index + word.length);
        return range.getClientRects().length > 1 && range.getBoundingClientRect().height > 30;
    };
    const texts = [...document.querySelectorAll("table *")].flatMap((each) => [...each.childNodes]);
    const words = (node) => [...(node.data ?? "").matchAll(/\\w+/g)];
    const broken = texts.flatMap((node) => words(node).filter((word) => isBroken(node, word)));
    const overflow = document.documentElement.scrollWidth - innerWidth;
    return [...broken.map(String), ...(overflow > 0 ? [`${overflow} px too wide`] : [])];
}"""


def expect(target):
    from playwright import sync_api

    sync_api.expect.set_options(timeout=60_000)
    return sync_api.expect(target)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


def editor(page, title="Kernel"):
    return page.get_by_role("textbox", name=title, exact=True)


def verdict(page):
    return page.get_by_role("region", name="Verdict")


def lines_of(page, title="Kernel"):
    return editor(page, title).locator(".cm-line")


def marked_lines(page):
    return page.locator(".cm-line:has(.cm-lintRange-error)")


def faults_of_layout(page):
    return page.evaluate(FAULTS_OF_LAYOUT)


def sign_in(page, key):
    page.get_by_label("API key").fill(key)
    button(page, "Sign in").click()


def enter(page, server, user, path="/"):
    """Signed in already, which spares a load of the site."""
    page.goto(f"{server.url}/health")
    page.evaluate("(key) => sessionStorage.setItem('assay.key', key)", server.keys[user])
    page.goto(server.url + path)


def write(page, text, title="Kernel"):
    editor(page, title).press("ControlOrMeta+a")
    page.keyboard.insert_text(text)


def judge(page, text):
    write(page, text)
    button(page, "Judge").click()


def look_again(page):
    """As when the user comes back to the tab, which spares a test the wait for the next poll."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def timed(value, margin=1.02):
    """The fields of an accepted verdict. Each sample is 50 µs of overhead above its side's time."""
    speedup = Speedup(value=value, low=value / margin, high=value * margin, clock="call")
    sides = {
        side: Times(scored_ns=ns, call_ns=ns, call_samples_ns=(ns + 50_000,) * 5)
        for side, ns in (("candidate", 120_000 / value), ("baseline", 120_000))
    }
    timing = Timing(**sides, stop="converged", round_overhead_ns=50_000)
    workload = WorkloadResult(id="forward", status="accepted", speedup=speedup, timing=timing)
    return {"speedup": speedup, "workloads": (workload,), "machine": {"device": "Some CPU"}}


def judged(server, user, text="pass", status="accepted", *, name="kernel.py", problem="relu", **fields):
    """Returns the id of a submission that has this verdict."""
    with server.api(user) as api:
        [submission] = api.submit({"name": name, "text": text}, problem=problem)
        server.scheduler.next().finish(status, **fields)
        api.verdict(submission)
    return submission
