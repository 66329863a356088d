 where {{ feed }}
