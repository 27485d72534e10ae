//! Named fields: a query, an urlencoded body or a multipart one.

use std::borrow::Cow;
use std::convert::Infallible;
use std::sync::LazyLock;

use bytes::Bytes;
use futures_util::{FutureExt, stream};
use http::header::CONTENT_DISPOSITION;
use mime::Mime;
use regex::bytes::Regex;

use super::document::reads_like_ascii;
use super::{folded, unreadable};
use crate::domain::Refusal;

const MAX_FIELDS: usize = 10_000;

/// Names and values, in the order sent.
pub struct Form(pub Vec<(String, String)>);

impl Form {
    pub fn urlencoded(bytes: &[u8]) -> Result<Self, Refusal> {
        let owned = |(name, value): Field| (name.into_owned(), value.into_owned());
        Self::bounded(pairs(bytes).map(owned).take(MAX_FIELDS + 1).collect())
    }

    pub fn multipart(kind: &Mime, bytes: Bytes) -> Result<Self, Refusal> {
        let mut boundaries = kind.params().filter(|(name, _)| name.as_str().starts_with("boundary"));
        let fields = match (boundaries.next(), boundaries.next()) {
            // The whole body is in hand, so the reader never has to wait.
            (Some((name, boundary)), None) if name == mime::BOUNDARY => parts(boundary.as_str(), bytes)
                .now_or_never()
                .unwrap_or_else(|| Err("it is incomplete".to_owned())),
            _ => Err("its Content-Type must name one boundary".to_owned()),
        };
        let wrong =
            |cause| unreadable("body", format!("The body cannot be read as a multipart form: {cause}."));
        Self::bounded(fields.map_err(wrong)?)
    }

    fn bounded(fields: Vec<(String, String)>) -> Result<Self, Refusal> {
        if fields.len() > MAX_FIELDS {
            return Err(unreadable("body", format!("The form has more than {MAX_FIELDS} fields.")));
        }
        Ok(Self(fields))
    }

    pub fn fields(&self) -> impl Iterator<Item = Field<'_>> {
        self.0.iter().map(|(name, value)| (name.into(), value.into()))
    }
}

pub type Field<'a> = (Cow<'a, str>, Cow<'a, str>);

/// Older frameworks also split at `;`, so what follows one counts as a field that is spelt in another way.
pub fn pairs(bytes: &[u8]) -> impl Iterator<Item = Field<'_>> {
    let after_semicolons = bytes.split(|&byte| byte == b';').skip(1);
    let hidden = after_semicolons.filter_map(|rest| form_urlencoded::parse(rest).next());
    form_urlencoded::parse(bytes).chain(hidden.map(|(name, value)| (format!(" {name}").into(), value)))
}

/// Whether some backend would take `sent` for `name`: ASP.NET ignores letter case, Rails and PHP read
/// `name[]` as `name`, and PHP reads a space or a dot as `_`.
pub fn resembles(sent: &str, name: &str) -> bool {
    let plain = |letter| if matches!(letter, ' ' | '.') { '_' } else { letter };
    let mut letters = folded(sent.trim_start()).map(plain);
    folded(name).map(plain).all(|letter| letters.next() == Some(letter))
        && matches!(letters.next(), None | Some('[' | '\0'))
}

/// The field called `name`, which must be there at most once, and in that spelling only.
pub fn only<'a>(
    fields: impl Iterator<Item = Field<'a>>,
    name: &str,
) -> Result<Option<Cow<'a, str>>, Refusal> {
    let mut found = fields.filter(|(sent, _)| resembles(sent, name));
    match (found.next(), found.next()) {
        (None, _) => Ok(None),
        (Some((sent, value)), None) if sent == name => Ok(Some(value)),
        (_, None) => Err(respelt(name)),
        (_, Some(_)) => Err(unreadable(name, format!("The field `{name}` is repeated."))),
    }
}

pub fn respelt(name: &str) -> Refusal {
    unreadable(name, format!("The field `{name}` is spelt in another way."))
}

async fn parts(boundary: &str, bytes: Bytes) -> Result<Vec<(String, String)>, String> {
    static NAMING: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i-u)\ncontent-disposition\s*:").expect("a valid pattern"));
    let namings = NAMING.find_iter(&bytes).count();
    let delimiters = memchr::memmem::find_iter(&bytes, &format!("--{boundary}")).count();
    let mut reader = multer::Multipart::new(stream::iter([Ok::<_, Infallible>(bytes)]), boundary);
    let mut fields = Vec::new();
    while fields.len() <= MAX_FIELDS
        && let Some(part) = reader.next_field().await.map_err(|error| error.to_string())?
    {
        let name = plain_name(&part)?;
        let is_file = part.file_name().is_some();
        let content = part.bytes().await.map_err(|error| error.to_string())?;
        // Backends disagree on whether a file is a field, so it must never pass for one.
        fields.push(match is_file {
            true => (format!("{name}[file]"), String::new()),
            false => (name, String::from_utf8_lossy(&content).into_owned()),
        });
    }
    // A laxer parser would find further parts there: after a bare line feed, or past the last delimiter.
    if fields.len() <= MAX_FIELDS && delimiters != fields.len() + 1 {
        return Err("the boundary appears where no part begins".to_owned());
    }
    // Our reader keeps a part's last name, and others its first.
    if fields.len() <= MAX_FIELDS && namings != fields.len() {
        return Err("a part has more than one Content-Disposition".to_owned());
    }
    Ok(fields)
}

/// The name of a part that is written as browsers write them.
fn plain_name(part: &multer::Field) -> Result<String, &'static str> {
    static DISPOSITION: LazyLock<Regex> = LazyLock::new(|| {
        let name = r#"\s*;\s*name=(?:"[^"\\]*"|[\w.\[\]-]+)"#;
        let file = r#"(?:\s*;\s*filename\*?=(?:"[^"]*"|[^";\s]+))*"#;
        Regex::new(&format!(r"(?-u)^(?i:form-data){name}{file}\s*$")).expect("a valid pattern")
    });
    let headers = part.headers();
    let is_plain =
        headers.get(CONTENT_DISPOSITION).is_some_and(|value| DISPOSITION.is_match(value.as_bytes()));
    let name = part.name().filter(|_| is_plain).ok_or("a part's Content-Disposition has no plain `name`")?;
    let verbatim = |value: &http::HeaderValue| {
        ["7bit", "8bit", "binary"].iter().any(|plain| value.as_bytes().eq_ignore_ascii_case(plain.as_bytes()))
    };
    if !headers.get("content-transfer-encoding").is_none_or(verbatim) {
        return Err("a part has a Content-Transfer-Encoding");
    }
    if part.file_name().is_none() && !part.content_type().is_none_or(reads_like_ascii) {
        return Err("a part is not in UTF-8");
    }
    Ok(name.to_owned())
}
