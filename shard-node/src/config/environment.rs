//! Environment variables, among them the three that are rules of the chain.

use std::collections::BTreeMap;
use std::num::ParseIntError;
use std::str::FromStr;

use neurochain_shared::{Genesis, Parameters};

use super::ConfigError;

const SHARDS: &str = "NEUROCHAIN_SHARDS";
const JAIL_BLOCKS: &str = "NEUROCHAIN_JAIL_BLOCKS";
const RELAY_TIMEOUT_BLOCKS: &str = "RELAY_TIMEOUT_BLOCKS";

/// Variables by name. An empty one counts as unset.
#[derive(Clone, Default)]
pub struct Environment(BTreeMap<String, String>);

impl Environment {
    pub fn of_process() -> Self {
        std::env::vars_os().map(|(name, text)| (name.display().to_string(), text.display().to_string())).collect()
    }

    pub(super) fn number<T: FromStr<Err = ParseIntError>>(&self, variable: &str) -> Result<Option<T>, ConfigError> {
        let text = self.0.get(variable).map(|text| text.trim()).filter(|text| !text.is_empty());
        let refuse =
            |text: &str, cause| ConfigError::NotANumber { variable: variable.into(), text: text.into(), cause };
        text.map(|text| text.parse().map_err(|cause| refuse(text, cause))).transpose()
    }
}

impl<Text: Into<String>> FromIterator<(Text, Text)> for Environment {
    fn from_iter<I: IntoIterator<Item = (Text, Text)>>(variables: I) -> Self {
        Self(variables.into_iter().map(|(name, text)| (name.into(), text.into())).collect())
    }
}

/// The rules that the environment sets for a new genesis, and may not contradict in an existing one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ChainRules {
    pub shards: Option<u32>,
    pub jail_blocks: Option<u64>,
    pub relay_timeout_blocks: Option<u64>,
}

impl ChainRules {
    pub const VARIABLES: [&str; 3] = [SHARDS, JAIL_BLOCKS, RELAY_TIMEOUT_BLOCKS];

    pub fn read(environment: &Environment) -> Result<Self, ConfigError> {
        Ok(Self {
            shards: environment.number(SHARDS)?,
            jail_blocks: environment.number(JAIL_BLOCKS)?,
            relay_timeout_blocks: environment.number(RELAY_TIMEOUT_BLOCKS)?,
        })
    }

    pub fn applied_to(self, parameters: Parameters) -> Parameters {
        Parameters {
            jail_blocks: self.jail_blocks.unwrap_or(parameters.jail_blocks),
            relay_timeout_blocks: self.relay_timeout_blocks.unwrap_or(parameters.relay_timeout_blocks),
            ..parameters
        }
    }

    pub fn check(self, genesis: &Genesis) -> Result<(), ConfigError> {
        let (shards, parameters) = (genesis.spec().shards, genesis.spec().parameters);
        let rules = [
            (SHARDS, "shards", self.shards.map(u64::from), shards.into()),
            (JAIL_BLOCKS, "jail_blocks", self.jail_blocks, parameters.jail_blocks),
            (RELAY_TIMEOUT_BLOCKS, "relay_timeout_blocks", self.relay_timeout_blocks, parameters.relay_timeout_blocks),
        ];
        rules.into_iter().try_for_each(|(variable, name, set, genesis)| match set {
            Some(set) if set != genesis => Err(ConfigError::AgainstGenesis { variable, name, set, genesis }),
            _ => Ok(()),
        })
    }
}
