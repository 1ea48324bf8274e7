"""Reports, as a program reads them and as a browser shows them."""

import contextlib
import json
import re
import shutil

import jsonschema
from quantised import Net

import cli

U55 = "ethos-u55-128"
# Markup for HTML, Markdown, a spreadsheet and a terminal.
HOSTILE = '=1+1,"a";|*b* [c](d) </script><img src=x onerror=alert(1)><!-- \x1b[2J\u202e größe'
SHOWN = HOSTILE.replace("\x1b", "\\x1b").replace("\u202e", "\\x202e")


def closed(schema):
    """The schema, but refusing fields that it does not describe."""
    if not isinstance(schema, dict):
        return schema
    inner = {key: closed(value) for key, value in schema.items()}
    return {"additionalProperties": False} | inner if "properties" in schema else inner


SCHEMA = closed(json.loads((cli.ROOT / "docs" / "report.schema.json").read_text()))


def document(path):
    """The JSON within a page, which must be as the schema says."""
    found = json.loads(re.search(r'id="report">(.*?)</script>', path.read_text())[1])
    jsonschema.Draft202012Validator(SCHEMA).validate(found)
    return found


def answers(report):
    return {answer["id"]: answer for answer in report["answers"]}


def collapsing():
    """With one weight scale, the first channel of Conv2 leaves the others nothing."""
    n = Net()
    x = n.conv(n.conv(n.x, 3, 16), 16, 16, rows=[300] + [1] * 15)
    return n.output(n.conv(x, 16, 4, relu=False, columns=[1 / 300] + [1] * 15))


def launch(playwright):
    path = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    assert path, "these tests need Chromium: `scripts/install-packages test`"
    return playwright.chromium.launch(executable_path=path)


@contextlib.contextmanager
def opened(browser, path, **options):
    """A page that may log nothing, raise nothing, and load nothing but its own file."""
    page = browser.new_page(**{"viewport": {"width": 1360, "height": 820}} | options)
    page.set_default_timeout(20_000)
    seen = []
    page.on("console", lambda message: seen.append(message.text))
    page.on("pageerror", lambda error: seen.append(error.stack))
    page.on("dialog", lambda dialog: seen.append(dialog.message) or dialog.dismiss())
    page.on("request", lambda request: seen.append(request.url))
    page.add_init_script("addEventListener('error', (event) => console.error(event.message))")
    page.goto(path.as_uri())
    yield page
    page.close()
    assert seen == [path.as_uri()]
