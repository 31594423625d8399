//! Build options.

/// The directives that have the same effect. Nothing if the program is not OpenCL C.
pub fn as_directives(options: &str) -> Option<String> {
    let (mut directives, mut words) = (String::new(), words(options).into_iter());
    while let Some(word) = words.next() {
        let mut operand = |joined: &str| if joined.is_empty() { words.next() } else { Some(joined.to_owned()) };
        if let Some(joined) = word.strip_prefix("-D") {
            let definition = operand(joined)?;
            let (name, value) = definition.split_once('=').unwrap_or((&definition, "1"));
            directives += &format!("#define {name} {value}\n");
        } else if let Some(joined) = word.strip_prefix("-U") {
            directives += &format!("#undef {}\n", operand(joined)?);
        } else if word.starts_with("-include") || word.starts_with("-imacros") {
            directives += "#include\n";
        } else if word.starts_with(['@']) || word == "-x" || (word.starts_with("-cl-std") && word.contains("++")) {
            return None;
        }
    }
    Some(directives)
}

/// Double quotes keep a word together.
fn words(options: &str) -> Vec<String> {
    let (mut words, mut word, mut is_quoted) = (Vec::new(), String::new(), false);
    let mut characters = options.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '\\' if characters.peek() == Some(&'"') => word.extend(characters.next()),
            '"' => is_quoted = !is_quoted,
            _ if !character.is_whitespace() => word.push(character),
            _ if is_quoted => word.push(' '),
            _ => words.push(std::mem::take(&mut word)),
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words
}
