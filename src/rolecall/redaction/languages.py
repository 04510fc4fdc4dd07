"""Model-written phrases and digit words of the recogniser's other languages."""

NAME_CUE_PATTERN = (
    r"heiße|name ist|m'appelle|nom est|llamo|nombre es|chiamo|chamo|chamo-me|nome é|hedder|heter|navn er|heet|naam is"
    r"|nazywam się|jmenuji se|volám sa|numesc|zovem se|nimeni on|зовут|звати|λένε"
)
"""A person's name follows."""

# The words for the digits 0 to 9. A slash separates variants.
_DIGIT_WORDS = {
    "bg": "нула едно/един/една две/два три четири пет шест седем осем девет",
    "cs": "nula jedna/jeden dva/dvě tři čtyři pět šest sedm osm devět",
    "da": "nul en/et to tre fire fem seks syv otte ni",
    "de": "null eins zwei/zwo drei vier fünf sechs sieben acht neun",
    "el": "μηδέν ένα δύο τρία τέσσερα πέντε έξι επτά/εφτά οκτώ/οχτώ εννέα/εννιά",
    "es": "cero uno dos tres cuatro cinco seis siete ocho nueve",
    "et": "null üks kaks kolm neli viis kuus seitse kaheksa üheksa",
    "fi": "nolla yksi kaksi kolme neljä viisi kuusi seitsemän kahdeksan yhdeksän",
    "fr": "zéro un deux trois quatre cinq six sept huit neuf",
    "hr": "nula jedan dva tri četiri pet šest sedam osam devet",
    "hu": "nulla egy kettő három négy öt hat hét nyolc kilenc",
    "it": "zero uno due tre quattro cinque sei sette otto nove",
    "lt": "nulis vienas du trys keturi penki šeši septyni aštuoni devyni",
    "lv": "nulle viens divi trīs četri pieci seši septiņi astoņi deviņi",
    "mt": "żero wieħed tnejn tlieta erbgħa ħamsa sitta sebgħa tmienja disgħa",
    "nl": "nul een/één twee drie vier vijf zes zeven acht negen",
    "pl": "zero jeden dwa trzy cztery pięć sześć siedem osiem dziewięć",
    "pt": "zero um dois três quatro cinco seis/meia sete oito nove",
    "ro": "zero unu doi trei patru cinci șase/şase șapte/şapte opt nouă",
    "ru": "ноль/нуль один два три четыре пять шесть семь восемь девять",
    "sk": "nula jeden/jedna dva tri štyri päť šesť sedem osem deväť",
    "sl": "nič ena dva/dve tri štiri pet šest sedem osem devet",
    "sv": "noll ett två tre fyra fem sex sju åtta nio",
    "uk": "нуль один два три чотири п'ять шість сім вісім дев'ять",
}


def get_digit_words(language: str | None) -> dict[str, str]:
    """Map the digit words of `language`, an ISO 639-1 code, to numerals. English is parsed by `numerals`."""
    digits = enumerate(_DIGIT_WORDS.get(language or "", "").split())
    return {word: str(value) for value, words in digits for word in words.split("/")}
