//! A file's location is a URL, a path, or the name of a file that a page handed in.

const PUBLIC_HOSTS: [&str; 2] = ["huggingface.co/", "hf.co/"];

pub fn is_url(location: &str) -> bool {
    location.contains("://") || location.starts_with("blob:")
}

/// What follows huggingface.co or hf.co in an address, which may lack its scheme.
pub fn path_on_public_hub(address: &str) -> Option<&str> {
    let rest = ["https://", "http://"].into_iter().find_map(|scheme| address.strip_prefix(scheme)).unwrap_or(address);
    let rest = rest.strip_prefix("www.").unwrap_or(rest);
    PUBLIC_HOSTS.into_iter().find_map(|host| rest.strip_prefix(host))
}

/// For messages, which leave out a signed URL's query, and any `user:password@`.
pub fn without_secrets(location: &str) -> String {
    let location = without_query(location);
    let Some((scheme, rest)) = location.split_once("://") else { return location.to_owned() };
    let host_start = rest.split('/').next().and_then(|authority| authority.rfind('@')).map_or(0, |at| at + 1);
    format!("{scheme}://{}", &rest[host_start..])
}

pub fn without_query(location: &str) -> &str {
    location.split_once(['?', '#']).filter(|_| location.contains("://")).map_or(location, |(path, _)| path)
}

#[cfg(test)]
mod tests {
    use super::without_secrets;

    #[test]
    fn messages_show_no_query_and_no_password() {
        assert_eq!(without_secrets("https://me:p@ss@host/a@b/m.gguf?signature=1"), "https://host/a@b/m.gguf");
        assert_eq!(without_secrets("/models/a@b?.gguf"), "/models/a@b?.gguf");
    }
}
