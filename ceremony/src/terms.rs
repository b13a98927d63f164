//! What the coordinator decides.

use serde_json::Value;

use crate::GrpcUrl;
use neurochain_shared::{Amount, DecodeError, GenesisProtocol, Governed, Parameters, ShardId};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Terms {
    pub parameters: Parameters,
    pub protocol: GenesisProtocol,
    /// What each shard's reward pool starts with.
    pub reward_pool: Amount,
    /// Endpoints beside those of the entries, such as observers'.
    pub grpc: Vec<(ShardId, GrpcUrl)>,
}

impl Terms {
    /// Sets one parameter from text like `epoch_blocks=100`. An amount is in NRO.
    pub fn set(&mut self, assignment: &str) -> Result<(), DecodeError> {
        let (name, text) = assignment.split_once('=').ok_or_else(|| DecodeError::new("write it as NAME=VALUE"))?;
        let Ok(Value::Object(mut fields)) = serde_json::to_value(self.parameters) else {
            unreachable!("parameters are a plain struct")
        };
        // A genesis holds these under `protocol`.
        let later = [
            ("absence_blocks", &mut self.protocol.absence_blocks),
            (Governed::ChannelLimit.name(), &mut self.protocol.channel_limit_bps),
        ];
        fields.extend(later.iter().map(|(name, value)| (name.to_string(), (**value).into())));
        let known = fields.keys().cloned().collect::<Vec<_>>().join(", ");
        let unknown = || DecodeError(format!("there is no such parameter; these are: {known}"));
        let field = fields.get_mut(name.trim()).ok_or_else(unknown)?;
        // Only amounts are strings in JSON.
        *field = if field.is_string() {
            Amount::parse_nro(text).map_err(DecodeError::new)?.0.to_string().into()
        } else {
            text.trim().parse::<u64>().map_err(|_| DecodeError(format!("{text:?} is not a whole number")))?.into()
        };
        for (name, value) in later {
            *value = serde_json::from_value(fields.remove(name).unwrap_or_default()).map_err(DecodeError::new)?;
        }
        self.parameters = serde_json::from_value(fields.into()).map_err(DecodeError::new)?;
        Ok(())
    }
}
