"""The original's crawl layout: a JSON file per article, and a list of stories per split."""

import collections
import re
import urllib.parse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from apps.nhnet.config import Text
from apps.nhnet.stories import Encoder
from shared.data import prepared
from shared.data import text as text_files
from shared.data.rows import BadRow, LeftOut, RowCheck, report_left_out
from shared.errors import UserError
from shared.log import log
from shared.run import progress
from shared.storage import files
from shared.storage.file import File

SPLITS = ("train", "valid", "test")


def _url_key(url: str, keep_query: bool) -> str:
    try:
        parts = urllib.parse.urlsplit(url)
    except ValueError as error:
        raise BadRow(f"{url!r} is no URL ({error})") from None
    whole = (parts if keep_query else parts._replace(query="")).geturl()
    return re.sub(r"^https?://", "", urllib.parse.unquote(whole))


class Crawl:
    """Finds articles by URL. It holds their paths, and reads the text again when it is used."""

    def __init__(self, folder: str, with_titles: bool) -> None:
        self._fields = ("title", "maintext") if with_titles else ("maintext",)
        # By URL without its query, and then with it.
        self._files: dict[str, dict[str, File]] = collections.defaultdict(dict)
        # A crawl always has some failed downloads, so they are counted and do not stop the work.
        check = RowCheck(skip_bad_rows=True)
        found = [f for name, f in files.find(folder).items() if name.lower().endswith(".json")]
        for file in progress.counted(found, "articles", len(found)):
            with check.row(file.path):
                url, _ = self._read(file)
                self._files[_url_key(url, False)][_url_key(url, True)] = file
        report_left_out(check.left_out, "crawled file")
        if not self._files:
            raise UserError(f"--crawled_articles: no article with text below {folder}.")
        log.info("Found %d articles.", sum(map(len, self._files.values())))
        if collisions := sum(len(variants) > 1 for variants in self._files.values()):
            log.warning(
                "%d URLs lead to several articles that differ only by query. "
                "For these, a story's URL must match the query too.",
                collisions,
            )

    def _read(self, file: File) -> tuple[str, list[str]]:
        content = files.read_bytes(file.path).decode("utf-8-sig", "surrogateescape")
        article = text_files.parse_json(content)
        if not isinstance(article, dict):
            raise BadRow("expected a JSON object")
        url = text_files.text_value(text_files.field(article, "url"), '"url"')
        for name in self._fields:
            if not article.get(name):
                raise LeftOut(f"{name} is empty")
        return url, [text_files.text_value(article[name], f'"{name}"') for name in self._fields]

    def find(self, url: str) -> File | None:
        variants = self._files.get(_url_key(url, False), {})
        if len(variants) == 1:
            return next(iter(variants.values()))
        return variants.get(_url_key(url, True))

    def texts(self, file: File) -> list[str]:
        return self._read(file)[1]


def write_split(
    crawl: Crawl,
    listing: File,
    encoder: Encoder,
    text: Text,
    shards: list[Path],
    skip_bad_rows: bool,
) -> None:
    check, tally = RowCheck(skip_bad_rows), collections.Counter[str]()

    def convert(story: dict[str, Any]) -> bytes:
        label = text_files.text_value(text_files.field(story, "label"), '"label"')
        urls = text_files.field(story, "urls")
        if not isinstance(urls, list):
            raise BadRow('"urls" must be a list')
        matches = [crawl.find(text_files.text_value(url, "a URL")) for url in urls]
        found = [file for file in matches if file]
        tally.update(urls=len(urls), lost=len(urls) - len(found))
        if not found:
            raise LeftOut("none of the story's URLs was crawled")
        articles = [crawl.texts(file) for file in found[: len(text.passage_list)]]
        encoder.counts["surplus articles"] += len(found) - len(articles)
        tally.update(stories=1)
        return encoder.record(
            encoder.title(label),
            [encoder.article(*texts) for texts in articles],
            [label, *(" [SEP] ".join(texts) for texts in articles)],
        )

    records: Iterator[bytes] = text_files.json_rows(listing, check, convert)
    prepared.deal(progress.counted(records, "stories"), shards)
    log.info(
        "%s: wrote %d stories. %d of %d URLs were not crawled.",
        *(listing.path, tally["stories"], tally["lost"], tally["urls"]),
    )
    report_left_out(check.left_out)
