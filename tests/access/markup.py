"""Reads HTML for what a browser would act on."""

from html.parser import HTMLParser

_ADDRESSES = ("href", "src", "action", "formaction", "hx-get", "hx-post")
POLICY = {
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self' data:",
    "connect-src 'self'",
    "form-action 'self'",
    "base-uri 'none'",
    "frame-ancestors 'none'",
}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(html)
        self.close()

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, {name: value or "" for name, value in attrs}))

    def handle_data(self, data):
        self.text += data

    @property
    def inline_code(self):
        """Scripts and styles that are in the page itself, or come from another site."""
        found = []
        for tag, attributes in self.elements:
            if tag in ("style", "iframe", "object", "embed", "base"):
                found.append(f"<{tag}>")
            if tag == "script" and not _is_local(attributes.get("src", "")):
                found.append("<script>")
            found += [
                f"<{tag} {name}={value!r}>"
                for name, value in attributes.items()
                if name == "style"
                or name.startswith(("on", "hx-on"))
                or (name in _ADDRESSES and value.strip().lower().startswith("javascript:"))
            ]
        return found


def is_html(response):
    return response.get("Content-Type", "").startswith("text/html") and bool(response.content)


def weaknesses_of(response):
    found = Page(response.text).inline_code
    if set(response.get("Content-Security-Policy", "").split("; ")) != POLICY:
        found.append("the policy")
    if response.get("X-Content-Type-Options") != "nosniff":
        found.append("sniffing")
    return found


def _is_local(address):
    return address.startswith("/") and not address.startswith("//")
