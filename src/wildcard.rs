//! Patterns in which `*` stands for any text.

pub fn matches(pattern: &str, name: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = name.strip_prefix(first).and_then(|name| name.strip_suffix(last));
    inner.and_then(|inner| middle.split('*').try_fold(inner, |left, part| Some(left.split_once(part)?.1))).is_some()
}

/// Whether `url` holds `pattern`, or if that has a `*`, is matched by it from end to end.
pub fn url_matches(pattern: &str, url: &str) -> bool {
    let decoded = percent_encoding::percent_decode_str(url).decode_utf8_lossy();
    [url, &*decoded]
        .into_iter()
        .any(|url| if pattern.contains('*') { matches(pattern, url) } else { url.contains(pattern) })
}
