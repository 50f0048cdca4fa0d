"""A visitor without a browser: it keeps cookies, reads pages and sends their forms."""

import json
from html.parser import HTMLParser

import httpx

from tests.support.databases import ADMIN_KEY


class Page(HTMLParser):
    """A response's elements as (tag, attributes), and its text."""

    def __init__(self, response):
        super().__init__()
        self.response, self.elements, self.forms, self._words = response, [], [], []
        self.feed(response.text)
        self.text = " ".join(" ".join(self._words).split())

    def handle_starttag(self, tag, attrs):
        given = dict(attrs)
        self.elements.append((tag, given))
        if tag == "form":
            self.forms.append((given, {}))
        elif "formaction" in given:
            self.forms.append(
                ({"method": "post", "action": given["formaction"]}, self.forms[-1][1])
            )
        elif tag == "select":
            self._select = given["name"]
        elif tag == "option" and "selected" in given:
            self.forms[-1][1][self._select] = given["value"]
        elif tag == "input" and given.get("type") not in ("checkbox", "file"):
            self.forms[-1][1][given["name"]] = given.get("value", "")

    def handle_data(self, data):
        self._words.append(data)

    def having(self, attribute):
        return [given for _, given in self.elements if attribute in given]

    def faulty_fields(self):
        """For each slip of a refusal, the likeliest name of its field."""
        return [json.loads(each["data-fields"])[0] for each in self.having("data-fields")]

    def nodes(self, kind="node"):
        """The numbers of the drawn nodes that have this class."""
        drawn = self.having("data-node")
        return [int(node["data-node"]) for node in drawn if kind in node["class"].split()]

    def form(self, ending):
        """The address and the fields of the form that posts to a path with this ending."""
        for given, fields in self.forms:
            if given.get("method") == "post" and httpx.URL(given["action"]).path.endswith(ending):
                return given["action"], fields
        return None


class Visitor(httpx.Client):
    def __init__(self, api):
        super().__init__(
            base_url=api.base_url, follow_redirects=True, timeout=120, verify=False, trust_env=False
        )

    def sign_in(self, key=ADMIN_KEY, **params):
        """`key` may be the headers that `Api.key` gives."""
        secret = key if isinstance(key, str) else key["Authorization"].removeprefix("Bearer ")
        form = {"key": secret}
        return self.post("/console/sign-in", params=params, data=form, follow_redirects=False)

    def open(self, address, status=200):
        return _checked(self.get(address), status)

    def submit(self, page, ending, status=200, **changes):
        address, fields = page.form(ending)
        return _checked(self.post(address, data=fields | changes), status)


def _checked(response, status):
    assert response.status_code == status, (response.url, response.text)
    return Page(response)
