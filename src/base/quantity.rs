//! Amounts of memory and CPU, in the spellings of Kubernetes and of Spark.

const MIB: f64 = 1024.0 * 1024.0;

fn split(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len()))
}

/// A Kubernetes quantity such as `250m`, `1.5Gi` or `1e3`, in whole units.
pub fn kubernetes_units(text: &str) -> Option<f64> {
    let (number, suffix) = split(text);
    let scale = match suffix {
        "" => 1.0,
        "m" => 1e-3,
        "k" => 1e3,
        "M" => 1e6,
        "G" => 1e9,
        "T" => 1e12,
        "Ki" => 1024.0,
        "Mi" => MIB,
        "Gi" => MIB * 1024.0,
        "Ti" => MIB * MIB,
        exponent => 10f64.powi(exponent.strip_prefix(['e', 'E'])?.parse().ok()?),
    };
    Some(number.parse::<f64>().ok()? * scale).filter(|units| (0.0..1e15).contains(units))
}

pub fn kubernetes_mib(text: &str) -> Option<u64> {
    kubernetes_units(text).map(|bytes| (bytes / MIB) as u64)
}

pub fn millicores(text: &str) -> Option<u64> {
    kubernetes_units(text).map(|cores| (cores * 1000.0).round() as u64)
}

/// A JVM size such as `512m` or `2g`. Spark reads a bare number as MiB.
pub fn spark_mib(text: &str) -> Option<u64> {
    let (number, suffix) = split(text.trim());
    let number = u64::from(number.parse::<u32>().ok()?);
    match suffix.to_ascii_lowercase().as_str() {
        "k" | "kb" => Some(number >> 10),
        "" | "m" | "mb" => Some(number),
        "g" | "gb" => Some(number << 10),
        "t" | "tb" => Some(number << 20),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kubernetes_spellings() {
        assert_eq!(["2Gi", "1.5Gi", "1G", "512m"].map(kubernetes_mib), [2048, 1536, 953, 0].map(Some));
        assert_eq!(["250m", "2", "0.1", "1e1"].map(millicores), [250, 2000, 100, 10_000].map(Some));
        assert_eq!(["", "2GB", "-1", "Gi", "1e99", "inf"].map(kubernetes_mib), [None; 6]);
    }

    #[test]
    fn spark_spellings() {
        assert_eq!(["512m", "2G", "1gb", "300"].map(spark_mib), [512, 2048, 1024, 300].map(Some));
        assert_eq!(["512Mi", "1.5g", "", "99999999999g"].map(spark_mib), [None; 4]);
    }
}
