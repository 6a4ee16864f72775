"""Whether a user has said anything that could be worth keeping.

This is stricter than `messages.is_small_talk`. "Don't do that again" gives recall nothing to look for, but an extractor
must see it. So a message is passed over only if each of its words is a known courtesy.
"""

import functools
import re
from collections.abc import Callable, Sequence

from crux_memory.model.entries import Entry
from crux_memory.model.turns import is_from_user
from crux_memory.recall.evidence import cues
from crux_memory.recall.text import letters, words

_LONGEST = 200  # characters
_HANGUL_LETTER = re.compile("[\u1100-\u11ff]")  # as in the laugh "ㅋㅋ", once it is normalised

#: With `cues.PLEASANTRIES` and `cues.ASSENTS`: greetings, thanks, farewells and the small words that join them.
_COURTESIES = """
    you u your so very too a an the it it's that that's this is was are how how's what's for to and all again have
    you're no then do will just now k weekend tomorrow everything helps works pleasure anytime kind meet
    sehr schön dir ihnen euch herzlichen besten lieben bis später bald dann auf wiedersehen tschüs alles wie geht geht's
    es gern gerne danach hilfe für die verstanden toll grüß gott
    muchísimas mil buen buena día hasta luego mañana pronto muy de nada por todo qué tal cómo estás está entendido
    acuerdo claro chao bueno ayuda la tu
    au à bientôt demain plus tard bonne journée soirée nuit très ça va comment rien coucou génial compris c'est
    buongiorno buonasera buonanotte buona giornata arrivederci salve tante perfetto bene come stai presto dopo prego
    capito ottimo sì molto
    oi bom boa dia tarde noite muito tchau adeus até logo amanhã tudo bem valeu ótimo perfeito entendi beleza sim não
    hoi goedemorgen goedemiddag goedenavond welterusten dankjewel dankuwel je wel hartelijk doei dag tot ziens goed
    oké nee
    hej hejsan hei tack tak takk så mycket mange tusen tusind god godmorgen godnat godnatt morgon kväll aften natt då
    farvel ha det bra fint okej nej nei
    moi moikka terve kiitos kiitti paljon hyvää huomenta päivää iltaa yötä näkemiin selvä hyvä joo kyllä ei
    cześć witam dzień dobry wieczór dobranoc dziękuję dzięki bardzo widzenia zobaczenia dobrze świetnie jasne nie pa
    ahoj čau dobrý den večer dobré ráno dobrou noc děkuji děkuju díky moc na shledanou dobře ano ne
    szia helló jó reggelt napot estét éjt köszönöm köszi szépen viszlát rendben igen nem
    bună ziua dimineața seara noapte mulțumesc mersi mult frumos revedere bine da nu
    merhaba selam günaydın iyi günler akşamlar geceler çok teşekkürler teşekkür ederim sağ ol sağol görüşürüz hoşça kal
    tamam harika nasılsın evet hayır
    halo hai selamat pagi siang sore malam terima kasih makasih banyak sampai jumpa baik oke apa kabar ya tidak
    xin chào cảm cám ơn bạn nhiều tạm biệt vâng dạ
    здравствуйте здравствуй доброе добрый утро день вечер спокойной ночи большое огромное благодарю до свидания завтра
    как дела ладно ясно ок супер пожалуйста тебе вам
    привіт вітаю доброго добрий ранку вечір добраніч дякую дуже щиро побачення бувай добре чудово зрозуміло так ні
    γεια σου σας καλημέρα καλησπέρα καληνύχτα ευχαριστώ πολύ αντίο εντάξει τέλεια ναι όχι
    مرحبا أهلا وسهلا السلام عليكم صباح مساء الخير شكرا جزيلا لك مع السلامة حسنا تمام ممتاز نعم لا
    שלום היי בוקר ערב לילה טוב תודה רבה להתראות ביי בסדר מעולה כן לא
    नमस्ते नमस्कार धन्यवाद शुक्रिया बहुत अलविदा शुभ रात्रि सुप्रभात ठीक है अच्छा हाँ हां नहीं जी
    非常 感谢 謝謝 再見 拜拜 早安 早 下午好 晚上好 嗨 哈喽 哈 哦 噢 明白 没问题 明天见
    吧 啊 呀 啦 了 你 您 吗
    どうも ございます ございました こんばんは なさい さようなら またね じゃあね 了解 です
    わかりました 分かりました なるほど
    よろしく お願いします お疲れ様 でした いいえ うん
    안녕 안녕히 가세요 계세요 고맙습니다 고마워요 감사해요 정말 알겠습니다 알겠어요 좋아요 네 아니요 ㅋ ㅎ
    สวัสดี ขอบคุณ มาก ครับ ค่ะ คะ นะ ลาก่อน โอเค ใช่
"""
#: Courtesies with words that would otherwise tell of the speaker.
_PHRASES = re.compile(r"\b(?:i (?:really )?(?:see|understand|appreciate)|love it|not bad)\b|\b(?:[hj][aei]){2,}h?\b")

#: A question mark that is no part of a link; a Greek one; or a question that is put without one.
_ASKS = re.compile(
    r"\?(?![a-z0-9_]+=)|[？؟¿]|[α-ωά-ώ][;\u037e]|(?:[吗嗎呢]|[すた]か|까요?|나요|ไหม\w*)(?:[。.\s]|$)|告诉我|教えて"
    r"|\b(?:tell me|let me know (?!if you (?:need|have (?:any|more|other|further)|want|would|'d))|whether"
    r"|please confirm|sag(?:en sie)? mir|dime|dígame|di(?:s|tes)-moi|dimmi|скажи(?:те)?)\b"
    r"|(?:^|[.!]\s+)(?:(?:do|did|are|were|have|would|can) you|(?:shall|should) i)\b"
)


def _words(text: str) -> list[str]:
    return [letters.plain(word) for word in letters.folded(letters.normalised(text)).split()]


@functools.cache
def _vocabulary() -> tuple[frozenset[str], re.Pattern[str]]:
    """The courtesies, and a pattern for those in scripts without spaces."""
    known = frozenset(_words(f"{cues.PLEASANTRIES} {cues.ASSENTS} {_COURTESIES}"))
    unspaced = [word for word in known if words.is_unspaced(word) or _HANGUL_LETTER.match(word)]
    return known, re.compile("|".join(map(re.escape, sorted(unspaced, key=len, reverse=True))))


def is_only_courtesy(text: str) -> bool:
    """Whether a message only greets, thanks, agrees, refuses or reacts."""
    if len(text) > _LONGEST:
        return False
    known, unspaced = _vocabulary()
    unknown = (word for word in _words(_PHRASES.sub(" ", text.lower())) if word not in known)
    return not any(letter.isalnum() for word in unknown for letter in unspaced.sub("", word))


def open_question(messages: Sequence[Entry]) -> list[Entry]:
    """Of the assistant's latest run of messages, the last one that asks something; or nothing."""
    has_reached_the_run = False
    for message in reversed(messages):
        if message.role == "assistant":
            has_reached_the_run = True
            if _ASKS.search(message.content.lower()):
                return [message]
        elif has_reached_the_run and message.role != "tool":
            break
    return []


def says_something(messages: Sequence[Entry], earlier: Callable[[], Sequence[Entry]]) -> bool:
    """Whether a user says more than small talk in some messages. An answer to a question is never small talk."""
    told = [position for position, message in enumerate(messages) if is_from_user(message)]
    if not all(is_only_courtesy(messages[position].content) for position in told):
        return True
    if not told:
        return False
    is_asked_within = any(open_question([message]) for message in messages[: told[-1]])
    return is_asked_within or bool(open_question([*earlier(), *messages[: told[0]]]))
