//! Which machines the page shows, and in which order. All of it is in the page's address.

use crate::machines::State;

const SECONDS_BETWEEN_UPDATES: u32 = 5;

#[derive(Default, Clone)]
pub struct PageQuery {
    pub search: String,
    pub state: Option<State>,
    pub pool: Option<String>,
    pub armed: bool,
    pub outdated: bool,
    pub sort: Column,
    pub descending: bool,
    /// The first page is 0 here, and 1 in the address.
    pub page: usize,
    pub refresh: Refresh,
    /// This machine's own page is shown.
    pub machine: Option<String>,
    /// This was asked for as a state, and is none.
    pub unknown_state: Option<String>,
}

#[derive(Default, Clone, Copy, PartialEq, Eq)]
pub enum Refresh {
    #[default]
    Usual,
    Seconds(u32),
    Off,
}

#[derive(Default, Clone, Copy, PartialEq, Eq)]
pub enum Column {
    #[default]
    Name,
    State,
    Since,
    Pool,
    Address,
}

impl Column {
    const ALL: [Self; 5] = [Self::Name, Self::State, Self::Since, Self::Pool, Self::Address];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Name => "name",
            Self::State => "state",
            Self::Since => "since",
            Self::Pool => "pool",
            Self::Address => "address",
        }
    }
}

impl PageQuery {
    /// A parameter that makes no sense is ignored.
    pub fn parse(text: &str) -> Self {
        let mut query = Self::default();
        for (name, value) in form_urlencoded::parse(text.as_bytes()).filter(|(_, value)| !value.is_empty()) {
            let is_on = !matches!(&*value, "no" | "false" | "off" | "0");
            match &*name {
                "q" => query.search = value.trim().chars().take(200).collect(),
                "state" => {
                    query.state = State::ALL.into_iter().find(|state| state.as_str() == value);
                    query.unknown_state = query.state.is_none().then(|| value.into());
                }
                "pool" => query.pool = Some(value.into()),
                "armed" => query.armed = is_on,
                "outdated" => query.outdated = is_on,
                "sort" => {
                    query.sort = Column::ALL.into_iter().find(|column| column.as_str() == value).unwrap_or_default();
                }
                "order" => query.descending = value == "desc",
                "page" => query.page = value.parse::<usize>().unwrap_or(1).saturating_sub(1),
                "refresh" if is_on => query.refresh = value.parse().map_or(Refresh::Usual, Refresh::Seconds),
                "refresh" => query.refresh = Refresh::Off,
                "machine" => query.machine = Some(value.into()),
                _ => {}
            }
        }
        query
    }

    /// Returns the parameters that differ from their defaults.
    pub fn parameters(&self) -> Vec<(&'static str, String)> {
        let refresh = match self.refresh {
            Refresh::Usual => None,
            Refresh::Seconds(seconds) => Some(seconds.to_string()),
            Refresh::Off => Some("off".into()),
        };
        let all = [
            ("q", Some(self.search.clone()).filter(|search| !search.is_empty())),
            ("state", self.state.map(|state| state.as_str().into())),
            ("pool", self.pool.clone()),
            ("armed", self.armed.then(|| "yes".into())),
            ("outdated", self.outdated.then(|| "yes".into())),
            ("sort", (self.sort != Column::Name).then(|| self.sort.as_str().into())),
            ("order", self.descending.then(|| "desc".into())),
            ("page", (self.page > 0).then(|| (self.page + 1).to_string())),
            ("refresh", refresh),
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

    /// As `link`, for a change after which the table starts at its first page.
    pub fn link_to_first_page(&self, change: impl FnOnce(&mut Self)) -> String {
        Self { page: 0, ..self.clone() }.link(change)
    }

    pub fn is_filtered(&self) -> bool {
        !self.search.is_empty() || self.pool.is_some() || self.state.is_some() || self.armed || self.outdated
    }

    pub fn clear_filters(&mut self) {
        *self = Self { sort: self.sort, descending: self.descending, refresh: self.refresh, ..Self::default() };
    }

    pub fn seconds_between_updates(&self) -> Option<u32> {
        match self.refresh {
            Refresh::Usual => Some(SECONDS_BETWEEN_UPDATES),
            Refresh::Seconds(seconds) => Some(seconds.clamp(1, 3600)),
            Refresh::Off => None,
        }
    }

    pub fn toggle_pause(&mut self) {
        self.refresh = if self.refresh == Refresh::Off { Refresh::Usual } else { Refresh::Off };
    }
}
