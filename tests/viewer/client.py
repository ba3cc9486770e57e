"""Plain HTTP to a viewer that a test has started."""

import html
import http.client
import re
from dataclasses import dataclass
from urllib.parse import urlencode, urlsplit


@dataclass
class Answer:
    status: int
    headers: object
    html: str

    @property
    def text(self):
        """As it reads."""
        main = self.html.partition("<main")[2].partition(">")[2] or self.html
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", re.sub(r"</?(u|mark|wbr)>", "", main))).split())

    @property
    def links(self):
        return [html.unescape(link) for link in re.findall(r'<a [^>]*href="(/[^"#]*)', self.html)]

    @property
    def cases(self):
        return re.findall(r'<a class="name" href="[^"]*/(?:case|pair)\?[^"]*">([^<]*)</a>', self.html)

    def link(self, *parts):
        return next(link for link in self.links if all(part in link for part in parts))


class Client:
    def __init__(self, url):
        address = urlsplit(url)
        self.url, self.port, self.token = url, address.port, address.query.removeprefix("token=")
        cookies = self.ask(f"/none?token={self.token}").headers.get_all("Set-Cookie")
        self.cookie = "; ".join(each.partition(";")[0] for each in cookies)
        self.prefix = re.search("Path=([^;]+)", cookies[0])[1]

    def ask(self, target, method="GET", **headers):
        """With no credentials but those given."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        try:
            connection.request(method, target, headers={k.replace("_", "-"): v for k, v in headers.items()})
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read().decode())
        finally:
            connection.close()

    def follow(self, link):
        """As a browser ends up with it, also if the page had to be asked for its rest."""
        answers = (self.ask(link, Cookie=self.cookie) for _ in range(50))
        return next(answer for answer in answers if 'data-refresh="100"' not in answer.html)

    def page(self, name="", /, **query):
        return self.follow(f"{self.prefix}{name}?{urlencode(query, doseq=True)}")
