//! Which machines the page shows, and in which order. All of it is in the page's address.

use crate::machines::{Machine, State};

#[derive(Default, Clone)]
pub struct PageQuery {
    /// Each word must occur somewhere in the machine's row.
    pub search: String,
    pub state: Option<State>,
    pub pool: Option<String>,
    pub sort: Column,
    pub descending: bool,
    /// The first page is 0 here, and 1 in the address.
    pub page: usize,
    pub paused: bool,
    /// This machine's own page is shown.
    pub machine: Option<String>,
}

#[derive(Default, Clone, Copy, PartialEq, Eq)]
pub enum Column {
    #[default]
    Name,
    Pool,
    State,
    Since,
    Address,
}

impl Column {
    pub const ALL: [Self; 5] = [Self::Name, Self::Pool, Self::State, Self::Since, Self::Address];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Name => "name",
            Self::Pool => "pool",
            Self::State => "state",
            Self::Since => "since",
            Self::Address => "address",
        }
    }
}

impl PageQuery {
    /// A parameter that makes no sense is ignored.
    pub fn parse(text: &str) -> Self {
        let mut query = Self::default();
        for (name, value) in form_urlencoded::parse(text.as_bytes()).filter(|(_, value)| !value.is_empty()) {
            match &*name {
                "q" => query.search = value.trim().chars().take(200).collect(),
                "state" => query.state = State::ALL.into_iter().find(|state| state.as_str() == value),
                "pool" => query.pool = Some(value.into()),
                "sort" => {
                    query.sort = Column::ALL.into_iter().find(|column| column.as_str() == value).unwrap_or_default();
                }
                "order" => query.descending = value == "desc",
                "page" => query.page = value.parse::<usize>().unwrap_or(1).saturating_sub(1),
                "refresh" => query.paused = value == "off",
                "machine" => query.machine = Some(value.into()),
                _ => {}
            }
        }
        query
    }

    /// Returns the parameters that differ from their defaults.
    pub fn parameters(&self) -> Vec<(&'static str, String)> {
        let all = [
            ("q", Some(self.search.clone()).filter(|search| !search.is_empty())),
            ("state", self.state.map(|state| state.as_str().into())),
            ("pool", self.pool.clone()),
            ("sort", (self.sort != Column::Name).then(|| self.sort.as_str().into())),
            ("order", self.descending.then(|| "desc".into())),
            ("page", (self.page > 0).then(|| (self.page + 1).to_string())),
            ("refresh", self.paused.then(|| "off".into())),
            ("machine", self.machine.clone()),
        ];
        all.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }

    /// Returns a relative address, so that the page also works beneath a proxy's path.
    pub fn link(&self, change: impl FnOnce(&mut Self)) -> String {
        let mut next = self.clone();
        change(&mut next);
        format!("?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(next.parameters()).finish())
    }

    /// Applies the search and the pool. The state is left out, since the page counts the machines in each.
    pub fn matches(&self, machine: &Machine) -> bool {
        let has_words = || {
            let row = searchable(machine);
            self.search.to_lowercase().split_whitespace().all(|word| row.contains(word))
        };
        let is_in_pool = self.pool.is_none() || machine.pool.as_deref() == self.pool.as_deref();
        is_in_pool && (self.search.is_empty() || has_words())
    }
}

fn searchable(machine: &Machine) -> String {
    let address = machine.address.map(|address| address.to_string());
    let mut words = vec![&*machine.name, machine.state.as_str()];
    words.extend([machine.pool.as_deref(), machine.detail.as_deref(), address.as_deref()].into_iter().flatten());
    words.extend(machine.identities.iter().map(|identity| &*identity.value));
    words.extend(machine.armed.then_some("armed"));
    words.extend(machine.outdated.then_some("outdated"));
    words.join(" ").to_lowercase()
}
