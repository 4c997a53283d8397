//! `#[serde(with = "codec")]`: object ids and byte strings as JSON text, without loss.

use std::{
    collections::BTreeMap,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::PathBuf,
};

use gix::{ObjectId, bstr::BString};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::DeserializeOwned};

pub trait Coded: Sized {
    type Form: Serialize + DeserializeOwned;
    fn encode(&self) -> Self::Form;
    fn decode(form: Self::Form) -> Option<Self>;
}

pub fn serialize<T: Coded, S: Serializer>(value: &T, out: S) -> Result<S::Ok, S::Error> {
    value.encode().serialize(out)
}

pub fn deserialize<'de, T: Coded, D: Deserializer<'de>>(input: D) -> Result<T, D::Error> {
    T::decode(T::Form::deserialize(input)?).ok_or_else(|| serde::de::Error::custom("malformed value"))
}

impl Coded for ObjectId {
    type Form = String;
    fn encode(&self) -> String {
        self.to_string()
    }
    fn decode(form: String) -> Option<Self> {
        ObjectId::from_hex(form.as_bytes()).ok()
    }
}

/// `%` and bytes that are not UTF-8 are percent-encoded.
impl Coded for BString {
    type Form = String;
    fn encode(&self) -> String {
        let mut out = String::new();
        for chunk in <[u8]>::utf8_chunks(self) {
            out += &chunk.valid().replace('%', "%25");
            out.extend(chunk.invalid().iter().map(|&byte| percent_encoding::percent_encode_byte(byte)));
        }
        out
    }
    fn decode(form: String) -> Option<Self> {
        Some(percent_encoding::percent_decode_str(&form).collect::<Vec<u8>>().into())
    }
}

impl Coded for PathBuf {
    type Form = String;
    fn encode(&self) -> String {
        BString::from(self.as_os_str().as_bytes()).encode()
    }
    fn decode(form: String) -> Option<Self> {
        Some(std::ffi::OsString::from_vec(BString::decode(form)?.into()).into())
    }
}

impl<T: Coded> Coded for Option<T> {
    type Form = Option<T::Form>;
    fn encode(&self) -> Self::Form {
        self.as_ref().map(T::encode)
    }
    fn decode(form: Self::Form) -> Option<Self> {
        form.map_or(Some(None), |form| T::decode(form).map(Some))
    }
}

impl<T: Coded> Coded for Vec<T> {
    type Form = Vec<T::Form>;
    fn encode(&self) -> Self::Form {
        self.iter().map(T::encode).collect()
    }
    fn decode(form: Self::Form) -> Option<Self> {
        form.into_iter().map(T::decode).collect()
    }
}

impl<T: Coded> Coded for BTreeMap<BString, T> {
    type Form = BTreeMap<String, T::Form>;
    fn encode(&self) -> Self::Form {
        self.iter().map(|(key, value)| (key.encode(), value.encode())).collect()
    }
    fn decode(form: Self::Form) -> Option<Self> {
        form.into_iter().map(|(key, value)| Some((BString::decode(key)?, T::decode(value)?))).collect()
    }
}

/// For `skip_serializing_if`.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
