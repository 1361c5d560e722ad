//! Configuration files as data, so that escaping is done once and users' text stays text.

use std::fmt::Write;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::model::Properties;

/// Maps of settings, written one after another; a later one overrides an earlier one.
#[derive(Clone, Default, serde::Serialize)]
pub struct Layers(pub Properties);

impl<'de> Deserialize<'de> for Layers {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(LayersVisitor)
    }
}

/// Takes a single map as well as a list of them.
struct LayersVisitor;

impl<'de> Visitor<'de> for LayersVisitor {
    type Value = Layers;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a map, or a list of maps")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Layers, A::Error> {
        Properties::deserialize(MapAccessDeserializer::new(map)).map(Layers)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Layers, A::Error> {
        Ok(Layers(Vec::<Properties>::deserialize(SeqAccessDeserializer::new(list))?.into_iter().flatten().collect()))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Syntax {
    Text(String),
    Properties(Layers),
    HadoopXml(Layers),
}

/// The finished text of a file.
#[derive(serde::Serialize, Deserialize)]
#[serde(from = "Syntax")]
pub struct ConfigFile(pub String);

impl From<Syntax> for ConfigFile {
    fn from(format: Syntax) -> Self {
        Self(match format {
            Syntax::Text(text) => text,
            Syntax::Properties(layers) => java_properties(&layers.0),
            Syntax::HadoopXml(layers) => hadoop_xml(&layers.0),
        })
    }
}

/// In ASCII, which Java reads alike as Latin-1 and as UTF-8.
pub fn java_properties(properties: &Properties) -> String {
    let escape = |text: &str, special: &str| {
        text.encode_utf16().fold(String::new(), |mut escaped, unit| {
            match u8::try_from(unit).map(char::from) {
                Ok(plain) if plain.is_ascii_graphic() && !special.contains(plain) => escaped.push(plain),
                Ok(' ') => escaped.push_str("\\ "),
                _ => write!(escaped, "\\u{unit:04x}").expect("a String accepts any text"),
            }
            escaped
        })
    };
    properties.iter().map(|(key, value)| format!("{}={}\n", escape(key, "\\=:#!"), escape(value, "\\"))).collect()
}

fn hadoop_xml(properties: &Properties) -> String {
    let escape =
        |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('\r', "&#13;");
    let entries: String = properties
        .iter()
        .map(|(key, value)| {
            format!("  <property><name>{}</name><value>{}</value></property>\n", escape(key), escape(value))
        })
        .collect();
    format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<configuration>\n{entries}</configuration>\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn properties_cannot_start_a_new_entry() {
        let properties = Properties::from([("#a=b".into(), " x\ny=\\é😀".into())]);
        assert_eq!(java_properties(&properties), "\\u0023a\\u003db=\\ x\\u000ay=\\u005c\\u00e9\\ud83d\\ude00\n");
    }

    #[test]
    fn xml_cannot_close_its_element() {
        let xml = hadoop_xml(&Properties::from([("k".into(), "</value>&".into())]));
        assert!(xml.contains("<name>k</name><value>&lt;/value&gt;&amp;</value>"), "{xml}");
    }
}
