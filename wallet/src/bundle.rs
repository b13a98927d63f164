//! An account's transactions as a file that goes from one signer to the next.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use neurochain_files::{FileError, limits, parse_format_up_to, read_text_up_to, write_new, write_whole};
use neurochain_shared::limits::MAX_ACCOUNT_KEYS;
use neurochain_shared::{
    AccountKeys, Address, DecodeError, Intent, KeySignature, MlDsa65, PublicKey, Scheme, SecretKey, Signature,
    Signatures, Transaction, decode, encode,
};
use serde::{Deserialize, Serialize};

use crate::signed::{self, SignedFile};
use crate::text::json_file;

/// Format 1 holds one transaction under its sender's first key.
const FORMAT: u32 = 2;
/// More than the longest list of payments takes.
const MAX_TRANSACTIONS: usize = 400;

/// Transactions of one account under consecutive nonces. Each signer has signed them all, and that is verified.
#[derive(Clone, Debug)]
pub struct Bundle {
    intents: Vec<Intent>,
    signers: BTreeMap<Address, Signed>,
    /// From a file that leaves the sender's first key out, so that only a node can check it.
    keyless: Option<Transaction>,
}

#[derive(Clone, Debug)]
struct Signed {
    key: PublicKey,
    signatures: Vec<Signature>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct BundleFile {
    format: u32,
    intents: Vec<Hex>,
    signers: Vec<SignerEntry>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SignerEntry {
    public_key: PublicKey,
    signatures: Vec<Hex>,
}

#[derive(Serialize, Deserialize)]
struct Hex(#[serde(with = "hex")] Vec<u8>);

#[derive(Deserialize)]
struct Version {
    format: u32,
}

impl Bundle {
    pub fn new(intents: Vec<Intent>, key: &SecretKey) -> Result<Self, DecodeError> {
        let mut bundle = Self::unsigned(intents)?;
        bundle.sign(key)?;
        Ok(bundle)
    }

    fn unsigned(intents: Vec<Intent>) -> Result<Self, DecodeError> {
        if !(1..=MAX_TRANSACTIONS).contains(&intents.len()) {
            return Err(DecodeError(format!("a file has 1 to {MAX_TRANSACTIONS} transactions, not {}", intents.len())));
        }
        intents.iter().try_for_each(|intent| intent.action.check())?;
        let follows = |last: &Intent, next: &Intent| {
            (last.domain, last.sender, last.nonce.checked_add(1)) == (next.domain, next.sender, Some(next.nonce))
        };
        if !intents.is_sorted_by(follows) {
            return Err(DecodeError::new("its transactions are not one account's, under consecutive nonces"));
        }
        Ok(Self { intents, signers: BTreeMap::new(), keyless: None })
    }

    pub fn intents(&self) -> &[Intent] {
        &self.intents
    }

    pub fn sender(&self) -> Address {
        self.intents[0].sender
    }

    /// The keys whose signatures it has. Only the chain knows whether they are the account's.
    pub fn signers(&self) -> Vec<Address> {
        self.signers.keys().copied().collect()
    }

    /// Whether `key` can add its signature.
    pub fn check_new_signer(&self, key: Address) -> Result<(), DecodeError> {
        if self.keyless.is_some() {
            Err(DecodeError::new(
                "it is signed by the account's first key, and leaves that key out, so it takes no more",
            ))
        } else if self.signers.contains_key(&key) {
            Err(DecodeError(format!("key {key} has signed it already, and counts only once")))
        } else if self.signers.len() >= MAX_ACCOUNT_KEYS {
            Err(DecodeError(format!("it has {MAX_ACCOUNT_KEYS} signers, the most that an account can have")))
        } else {
            Ok(())
        }
    }

    pub fn sign(&mut self, key: &SecretKey) -> Result<(), DecodeError> {
        self.check_new_signer(key.address())?;
        let signatures = self.intents.iter().map(|intent| MlDsa65.sign(key, &intent.signing_bytes())).collect();
        self.signers.insert(key.address(), Signed { key: key.public_key().clone(), signatures });
        Ok(())
    }

    fn add(&mut self, key: PublicKey, signatures: Vec<Signature>) -> Result<(), DecodeError> {
        let signer = key.address();
        self.check_new_signer(signer)?;
        let holds = |(intent, signature): (&Intent, _)| MlDsa65.verify(&key, &intent.signing_bytes(), signature);
        if signatures.len() != self.intents.len() || !self.intents.iter().zip(&signatures).all(holds) {
            return Err(DecodeError(format!("the signature of {signer} is not for what the file holds now")));
        }
        self.signers.insert(signer, Signed { key, signatures });
        Ok(())
    }

    /// The transactions under as many of `keys` as must sign, since each further signature costs a fee. Without
    /// enough of those, under every signature: a node then says what is missing, or that it has them in a block.
    pub fn transactions(&self, keys: Option<&AccountKeys>) -> Result<Vec<Transaction>, DecodeError> {
        if let Some(transaction) = &self.keyless {
            return Ok(vec![transaction.clone()]);
        }
        let enough = keys.and_then(|keys| {
            let counting = self.signers.values().filter(|signed| keys.has(signed.key.address()));
            Some(counting.take(keys.threshold()).collect::<Vec<_>>()).filter(|chosen| chosen.len() == keys.threshold())
        });
        let chosen = enough.unwrap_or_else(|| self.signers.values().take(MAX_ACCOUNT_KEYS).collect());
        let transaction = |(index, intent): (usize, &Intent)| {
            let signature =
                |by: &&Signed| KeySignature { key: by.key.clone(), signature: by.signatures[index].clone() };
            Transaction::signed(intent.clone(), chosen.iter().map(signature).collect())
        };
        self.intents.iter().enumerate().map(transaction).collect()
    }

    pub fn read(path: &Path) -> Result<Self, FileError> {
        let text = read_text_up_to(path, limits::BUNDLE_BYTES)?;
        let other_kind =
            |error: FileError| FileError::new(path, format!("it is not a file from --sign-to: {}", error.problem));
        let bundle = match parse_format_up_to(FORMAT, path, &text).map_err(other_kind)? {
            Version { format: FORMAT } => Self::from_file(parse_format_up_to(FORMAT, path, &text).map_err(other_kind)?),
            _ => {
                let file: SignedFile = parse_format_up_to(FORMAT, path, &text).map_err(other_kind)?;
                Self::from_transaction(file.decode(path)?)
            }
        };
        bundle.map_err(|cause| FileError::new(path, format!("it is damaged: {cause}")))
    }

    /// Takes in the signatures of a copy that was signed side by side.
    pub fn merge(&mut self, path: &Path) -> Result<(), FileError> {
        let copy = Self::read(path)?;
        if copy.intents != self.intents {
            let (ours, theirs) = (self.intents[0].id(), copy.intents[0].id());
            let problem =
                format!("it is no copy of the same transactions: it starts with {theirs:.12}, not {ours:.12}");
            let problem = if ours == theirs { "it is no copy of the same transactions".into() } else { problem };
            return Err(FileError::new(path, problem));
        }
        self.signers.extend(copy.signers);
        Ok(())
    }

    /// Never writes over a file.
    pub fn write(&self, path: &Path) -> Result<(), FileError> {
        if self.intents.len() == 1 && self.signers() == [self.sender().owner()] {
            let transactions = self.transactions(None).map_err(|cause| FileError::new(path, cause))?;
            return signed::write(path, &transactions[0]);
        }
        write_new(path, &self.to_file(), 0o644)
    }

    /// Adds the key's signatures to the file that this was read from, and keeps those that came in meanwhile.
    pub fn sign_in_place(&mut self, key: &SecretKey, path: &Path) -> Result<(), FileError> {
        // The file itself is replaced, so its folder is what signers wait for. Not every file system has locks.
        let folder = path.canonicalize().and_then(|path| File::open(path.with_file_name("")));
        let _turn = folder.inspect(|folder| drop(folder.lock()));
        self.merge(path)?;
        self.sign(key).map_err(|cause| FileError::new(path, cause))?;
        write_whole(path, self.to_file())
    }

    fn to_file(&self) -> Vec<u8> {
        let entry = |signed: &Signed| SignerEntry {
            public_key: signed.key.clone(),
            signatures: signed.signatures.iter().map(|signature| Hex(signature.to_bytes().into())).collect(),
        };
        let intents = self.intents.iter().map(|intent| Hex(encode(intent))).collect();
        json_file(&BundleFile { format: FORMAT, intents, signers: self.signers.values().map(entry).collect() })
    }

    fn from_file(file: BundleFile) -> Result<Self, DecodeError> {
        let mut bundle = Self::unsigned(file.intents.iter().map(|bytes| decode(&bytes.0)).collect::<Result<_, _>>()?)?;
        for SignerEntry { public_key, signatures } in file.signers {
            let signatures = signatures.iter().map(|bytes| bytes.0.as_slice().try_into());
            bundle.add(public_key, signatures.collect::<Result<_, _>>()?)?;
        }
        Ok(bundle)
    }

    fn from_transaction(transaction: Transaction) -> Result<Self, DecodeError> {
        let mut bundle = Self::unsigned(vec![Intent::clone(&transaction)])?;
        match transaction.signatures().clone() {
            Signatures::First { key: None, .. } => bundle.keyless = Some(transaction),
            Signatures::First { key: Some(key), signature } => bundle.add(key, vec![signature])?,
            Signatures::Listed(listed) => {
                listed.into_iter().try_for_each(|by| bundle.add(by.key, vec![by.signature]))?
            }
        }
        Ok(bundle)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use neurochain_shared::{Action, Amount, Output};
    use neurochain_testkit::fixture::{self, Fixture};
    use serde_json::Value;

    use super::*;

    fn payments(count: u64, amount: u64) -> (SecretKey, Vec<Intent>) {
        let fixture = Fixture::new(1, 1);
        let (account, action) =
            (fixture.user(0, 0), Action::Pay(vec![Output::new(fixture.user(0, 1).address, Amount(amount))]));
        (
            account.key,
            (0..count).map(|nonce| crate::intent(&fixture.genesis, account.address, nonce, action.clone())).collect(),
        )
    }

    #[test]
    fn signers_at_one_file_lose_nothing_and_only_those_needed_are_sent() {
        let (dir, (writer, intents)) = (tempfile::tempdir().unwrap(), payments(2, 5));
        let (path, others) = (dir.path().join("pay.json"), ["a", "b", "c"].map(fixture::key));
        Bundle::new(intents, &writer).unwrap().write(&path).unwrap();
        let mut copies = [(); 3].map(|()| Bundle::read(&path).unwrap());
        copies.iter_mut().zip(&others).for_each(|(copy, key)| copy.sign_in_place(key, &path).unwrap());
        assert!(copies[0].sign_in_place(&others[2], &path).unwrap_err().problem.contains("has signed it already"));

        let bundle = Bundle::read(&path).unwrap();
        let signers = |threshold, keys: &[SecretKey]| {
            let keys = AccountKeys::new(threshold, keys.iter().map(SecretKey::address)).unwrap();
            let last = bundle.transactions(Some(&keys)).unwrap().remove(1);
            (last.signature_count(), keys.check(last.sender, &last.signers()).is_ok())
        };
        assert_eq!(signers(2, &others), (2, true));
        assert_eq!(signers(2, &[others[0].clone(), fixture::key("absent")]), (4, false));
    }

    #[test]
    fn a_file_that_was_altered_or_swapped_is_refused() {
        let (dir, (writer, intents), (_, larger)) = (tempfile::tempdir().unwrap(), payments(2, 5), payments(2, 6));
        let (path, shown) = (dir.path().join("pay.json"), Bundle::new(intents, &writer).unwrap());
        let fault = |change: &dyn Fn(&mut Value)| {
            let mut file = serde_json::from_slice(&shown.to_file()).unwrap();
            change(&mut file);
            fs::write(&path, file.to_string()).unwrap();
            Bundle::read(&path).unwrap_err().problem
        };
        assert!(fault(&|file| file["intents"][1] = hex::encode(encode(&larger[1])).into()).contains("is not for what"));
        assert!(fault(&|file| file["signers"][0]["signatures"] = Value::Array(vec![])).contains("is not for what"));
        assert!(fault(&|file| file["signers"] = vec![file["signers"][0].clone(); 2].into()).contains("only once"));
        assert!(fault(&|file| file["intents"][1] = file["intents"][0].clone()).contains("consecutive nonces"));
        assert!(fault(&|file| file["intents"] = Value::Array(vec![])).contains("transactions, not 0"));

        fs::write(&path, Bundle::new(larger, &writer).unwrap().to_file()).unwrap();
        assert!(shown.clone().sign_in_place(&fixture::key("a"), &path).unwrap_err().problem.contains("no copy"));
    }

    #[test]
    fn one_transaction_under_the_first_key_is_a_file_of_format_1() {
        let (dir, (writer, intents)) = (tempfile::tempdir().unwrap(), payments(1, 5));
        let [whole, keyless] = ["whole", "keyless"].map(|name| dir.path().join(name));
        Bundle::new(intents, &writer).unwrap().write(&whole).unwrap();
        let transaction = signed::read(&whole).unwrap();
        signed::write(&keyless, &transaction.without_key()).unwrap();
        for (path, expected) in [(keyless, transaction.without_key()), (whole, transaction)] {
            assert_eq!(Bundle::read(&path).unwrap().transactions(None).unwrap(), [expected]);
        }
    }
}
