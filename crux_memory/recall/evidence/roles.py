"""Why a turn is offered when it is not for being a match. Each is an `Offered.reason`."""

REPLY = "replies to one of the best matches"
LAST_REPEAT = "is the latest repeat of a match"
FOLLOW_UP = "is a short follow-up to one of the best matches"
NEWS = "was said by the user after a best match, and may bring it up to date"
STATEMENT = "is something that the user said, shown because no turn matches their question about themselves"
RESUMED = "is from the latest conversation, which the message asks to resume"
BLANK = "is an “I don't know”, or a question that got one, offered since nothing better matches"

# These are for what another turn needs, and "{}" quotes that turn.
QUESTION = "is the message that {} answers"
LEADS_UP = "leads up to {}"
OWN_ANSWER = "is the user's own answer to {}"
TAKEN_BACK = "is what {} takes back"
CHANGE = "sounds like a later change to {}"
AROUND_A_CHANGE = "helps to read a later change to {}"
