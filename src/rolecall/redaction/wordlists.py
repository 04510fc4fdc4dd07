"""Model-written English word lists that several detectors share. All entries are in lower case."""


def to_word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


HESITATIONS = to_word_set("uh um uhm er erm ah eh hmm hm mm")
FILLERS = HESITATIONS | to_word_set("mhm mm-hm mm-hmm mmhmm uh-huh huh okay ok yeah yes yep right sorry so like well")
TITLES = to_word_set(
    "mr mrs ms mx miss mister missus dr doctor prof professor nurse rev reverend herr herrn frau monsieur madame señor "
    "señora signor signora meneer mevrouw"
)
WEEKDAYS = to_word_set("monday tuesday wednesday thursday friday saturday sunday")
MONTHS = to_word_set("january february march april may june july august september october november december")
ORGANIZATION_SUFFIXES = to_word_set(
    "bank insurance electric electricity gas energy water power mutual financial finance capital credit union group "
    "company corporation corp inc incorporated limited ltd llc plc associates partners services solutions systems "
    "technologies telecom mobile airlines airways motors hospital clinic surgery pharmacy practice medical dental "
    "health healthcare centre center university college school academy institute hotel restaurant cafe store "
    "national council department foundation society support"
)
SPELLING_ALPHABET = to_word_set(
    "alpha alfa bravo charlie delta echo foxtrot golf hotel india juliet juliett kilo lima mike november oscar papa "
    "quebec romeo sierra tango uniform victor whiskey whisky x-ray yankee zulu"
)

FUNCTION_WORDS = (
    FILLERS
    | WEEKDAYS
    | to_word_set(
        "a about above actually after again ago all alright alrighty already also always am an and another any "
        "anything anyway are aren't around as at back be because been before being between both but by bye bye-bye can "
        "can't cannot certainly cheers could couldn't did didn't do does doesn't doing don't each either else even "
        "ever every everybody everyone everything exactly for from god goodbye gosh got guys had has hasn't have "
        "haven't having he he'd he'll he's hello her here here's hey hi him his hiya how how's however i i'd i'll i'm "
        "i've if in into is isn't it it'd it'll it's its just let let's ma'am madam maybe me might mine more much must "
        "my myself never no nope nor not nothing now of off oh on once only oops or other our out over please pm a.m "
        "p.m probably quite really she she'd she'll she's should sir since some somebody someone something speaking "
        "still sure than thank thanks that that'd that'll that's the their them then there there's these they they'd "
        "they'll they're they've this those though through to today tomorrow tonight too under until up us very was "
        "wasn't we we'd we'll we're we've were what what's when where where's whether which while who who's whose why "
        "with without won't would wouldn't wow yesterday yet you you'd you'll you're you've your yours yup mum mom dad "
        "grandma grandpa doc mmm ohh ooh uhh whatever"
    )
)
"""Never part of a name or an address on the evidence of capitalisation alone."""

COMMON_WORDS = FUNCTION_WORDS | to_word_set(
    "sometimes usually occasionally normally perhaps basically otherwise although correct absolutely account address "
    "afternoon age amount answer apologies appointment ask awesome bad balance bank bear best better big bill birth "
    "black book brilliant brown business call called calling cancel card care case cash change changed charge chase "
    "check checking city close code come coming company confirm cook cool cost costs course credit customer date day "
    "days dear debit definitely details different done down drive early email end enjoy evening excellent excuse fair "
    "fantastic far feel find fine first forget forgot forgotten found free full get give given go going gone gonna "
    "good gotcha grant great green guess hang happy hard help high hold home honestly hope house idea keep kind king "
    "know last late later left letter little live long look looking lost lot love lovely low made mail main make man "
    "many mark may mean mind minute moment money month morning most move moved name need needs new next nice night "
    "number obviously office old one open order page pain pardon park password pay payment people perfect person phone "
    "place point price problem put question read ready remember repeat reset rich road said same say says second see "
    "seems send sent service set short small sort sounds speak spell spelled spelt start state stay street take talk "
    "tell thing things think time told town transfer try trying type understand understood unfortunately update use "
    "used wait want wanted way week welcome white will wonderful word work working wrong year years young"
)
"""Also ordinary words that are part of a name or an address only when capitalised in mid-sentence."""
