//! What the words in the search box find. They look only at what the admin address may show.

use std::net::IpAddr;

use crate::document::Text;
use crate::machines::{Machine, State};
use crate::resource::{HostId, HostKind};

/// Fewer hex digits than this, with no separator, are more likely part of a name than of a MAC.
const FEWEST_BARE_DIGITS: usize = 6;

/// A machine must match every term.
pub struct Search(Vec<Term>);

/// Each text is in lower case.
enum Term {
    State(State),
    Armed,
    Outdated,
    /// A whole address does not find the longer ones that begin with it.
    Address(IpAddr),
    Identity(Fragment, HostKind),
    Name(String),
    Pool(String),
    Cell(Text, String),
    Anywhere(Fragment),
}

/// A fragment is a word that may be an identity, or a part of one, in another spelling.
struct Fragment {
    text: String,
    mac_digits: Option<String>,
    uuid: Option<HostId>,
}

impl Search {
    pub fn parse(text: &str, shown_columns: &[Text]) -> Self {
        Self(text.to_lowercase().split_whitespace().map(|word| Term::parse(word, shown_columns)).collect())
    }

    /// `cells` are the variables and values of the machine's shown columns.
    pub fn finds(&self, machine: &Machine, cells: &[(&str, &str)]) -> bool {
        self.0.iter().all(|term| term.finds(machine, cells))
    }
}

impl Term {
    fn parse(word: &str, shown_columns: &[Text]) -> Self {
        let of_field = word.split_once('=').and_then(|(field, value)| Self::of_field(field, value, shown_columns));
        let special = match word {
            "armed" => Some(Self::Armed),
            "outdated" => Some(Self::Outdated),
            _ => state_named(word).map(Self::State).or_else(|| word.parse().ok().map(Self::Address)),
        };
        of_field.or(special).unwrap_or_else(|| Self::Anywhere(Fragment::of(word)))
    }

    fn of_field(field: &str, value: &str, shown_columns: &[Text]) -> Option<Self> {
        if let Some(kind) = HostKind::from_parameter(field).filter(|kind| *kind != HostKind::Hostname) {
            return Some(Self::Identity(Fragment::of(value), kind));
        }
        match field {
            "name" | "hostname" => Some(Self::Name(value.into())),
            "pool" => Some(Self::Pool(value.into())),
            "state" => state_named(value).map(Self::State),
            "ip" | "address" if value.parse::<IpAddr>().is_ok() => value.parse().ok().map(Self::Address),
            _ => Some(Self::Cell(shown_columns.iter().find(|column| ***column == *field)?.clone(), value.into())),
        }
    }

    fn finds(&self, machine: &Machine, cells: &[(&str, &str)]) -> bool {
        match self {
            Self::State(state) => machine.state == *state || has(&machine.name, state.as_str()),
            Self::Armed => machine.armed,
            Self::Outdated => machine.outdated,
            Self::Address(address) => {
                machine.address == Some(*address)
                    || cells.iter().any(|(_, cell)| addresses_in(cell).any(|own| own == *address))
            }
            Self::Identity(fragment, kind) => {
                machine.identities.iter().any(|identity| identity.kind == *kind && fragment.is_of(identity))
            }
            Self::Name(name) => machine.name.eq_ignore_ascii_case(name),
            Self::Pool(pool) => machine.pool.as_deref().unwrap_or_default().eq_ignore_ascii_case(pool),
            Self::Cell(column, value) => {
                let cell = cells.iter().find(|(variable, _)| **variable == **column).map_or("", |(_, cell)| cell);
                cell.to_lowercase() == *value
            }
            Self::Anywhere(fragment) => fragment.is_anywhere_in(machine, cells),
        }
    }
}

impl Fragment {
    fn of(word: &str) -> Self {
        let uuid = HostId::new(HostKind::Uuid, word).ok().filter(|_| word.len() >= 32);
        Self { text: word.into(), mac_digits: mac_digits(word), uuid }
    }

    fn is_of(&self, identity: &HostId) -> bool {
        match (&self.mac_digits, &self.uuid) {
            (Some(digits), _) if identity.kind == HostKind::Mac => identity.value.replace(':', "").contains(digits),
            (_, Some(uuid)) if uuid.is_same_hardware(identity) => true,
            _ => has(&identity.value, &self.text),
        }
    }

    fn is_anywhere_in(&self, machine: &Machine, cells: &[(&str, &str)]) -> bool {
        let word = &self.text;
        let state = machine.state.as_str();
        let fields = [Some(&*machine.name), Some(state), machine.pool.as_deref(), machine.install_disk.as_deref()];
        let values = cells.iter().map(|(_, value)| *value);
        fields.into_iter().flatten().chain(values).any(|field| has(field, word))
            || machine.identities.iter().any(|identity| self.is_of(identity))
            || machine.outdated_because.iter().any(|reason| has(reason, word))
            || machine.image.as_deref().is_some_and(|image| has(image, word))
            || machine.detail.as_deref().is_some_and(|detail| affirms(detail, word))
            || machine.address.is_some_and(|address| address.to_string().contains(word))
    }
}

fn state_named(word: &str) -> Option<State> {
    State::ALL.into_iter().find(|state| state.as_str() == word)
}

/// Returns the digits of a word that is written as a MAC is, whole or in part.
fn mac_digits(word: &str) -> Option<String> {
    let digits = word.replace([':', '-', '.'], "");
    let is_grouped = |separator, width| {
        let groups: Vec<_> = word.split(separator).collect();
        matches!(&groups[..], [first, whole @ .., last]
            if first.len() == width && last.len() <= width && whole.iter().all(|group| group.len() == width))
    };
    let is_bare = digits == word && digits.len() >= FEWEST_BARE_DIGITS;
    let is_hex = digits.bytes().all(|byte| byte.is_ascii_hexdigit());
    (is_hex && (is_bare || is_grouped('-', 2) || is_grouped('.', 4))).then_some(digits)
}

/// A cell may hold several addresses, and each may have a prefix length.
pub fn addresses_in(cell: &str) -> impl Iterator<Item = IpAddr> {
    cell.split([' ', ',', ';', '/']).filter_map(|word| word.parse().ok())
}

fn has(text: &str, word: &str) -> bool {
    // Most texts need no copy, which counts among thousands of machines.
    let is_in_lower_case = text.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase());
    if is_in_lower_case { text.contains(word) } else { text.to_lowercase().contains(word) }
}

/// Whoever looks for `fail` does not mean "no failed unit".
fn affirms(detail: &str, word: &str) -> bool {
    if !has(detail, word) {
        return false;
    }
    let detail = detail.to_lowercase();
    detail.match_indices(word).any(|(start, _)| !matches!(detail[..start].rsplit(' ').nth(1), Some("no" | "not")))
}
