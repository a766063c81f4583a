"""The console without a browser: its pages' text, forms and commands."""

import subprocess
from html.parser import HTMLParser

import httpx


class Page(HTMLParser):
    """`forms` has the values that each form would send, by its action."""

    def __init__(self, response):
        super().__init__()
        self.status, self.url, self.html = response.status_code, response.url, response.text
        self.forms, self.links, self.commands, self.tags, self._texts = {}, [], [], [], []
        self._form = self._select = self._open = None
        self.feed(response.text)
        self.text = " ".join("".join(self._texts).split())

    def handle_starttag(self, tag, attributes):
        given, self._open = dict(attributes), tag
        self.tags.append((tag, given))
        self._texts.append(" " * (tag == "small"))
        self.links += [given[name] for name in ("href", "src") if name in given]
        if tag == "form":
            self._form = self.forms[given.get("action")] = {}
        elif tag == "select":
            self._select = given["name"]
        elif tag == "option" and ("selected" in given or self._select not in self._form):
            self._form[self._select] = [given["value"]]
        elif tag == "input" and given["type"] not in ("file", "range"):
            if given["type"] not in ("radio", "checkbox") or "checked" in given:
                self._form.setdefault(given["name"], []).append(given.get("value", ""))

    def handle_endtag(self, tag):
        self._open = None
        self._texts.append("" if tag in ("a", "b", "code") else " ")

    def handle_data(self, data):
        self._texts.append(data)
        if self._open == "pre":
            self.commands.append(data)


class Console(httpx.Client):
    def __init__(self, server):
        super().__init__(base_url=server.url, timeout=300, trust_env=False, follow_redirects=True)

    def page(self, path, status=200, **query):
        page = Page(self.get(path, params=query or None))
        assert page.status == status, page.text
        return page

    def submit(self, page, ending, changes=(), status=200):
        """Sends the page's form whose action ends so, with some values changed."""
        (action,) = [action for action in page.forms if action and action.endswith(ending)]
        answer = Page(self.post(action, data=page.forms[action] | dict(changes)))
        assert answer.status == status, answer.text
        return answer

    def send_file(self, path, content, filename="rows.csv", status=200, **fields):
        answer = Page(self.post(path, files={"file": (filename, content)}, data=fields))
        assert answer.status == status, answer.text
        return answer


def run_command(command, folder=None):
    """Runs a curl command from a page in a shell, and returns the body of its answer."""
    strict = 'curl() { command curl -sS --fail-with-body --noproxy "*" "$@"; }\n'
    result = subprocess.run(["bash", "-c", strict + command], cwd=folder, capture_output=True)
    assert result.returncode == 0, (command, result.stdout[:500], result.stderr)
    return result.stdout
