"""The words by which a sentence shows that it is meant to last. They are matched in lower case."""

import re


def _any_of(patterns: str) -> str:
    return f"(?:{'|'.join(one.strip() for one in patterns.split(';'))})"


#: Words that say how long a request holds, or that it cannot be bent.
_LASTING = _any_of(r"""
    never; always; from (?:now|here) on; going forward; in (?:the )?future; henceforth; at all times;
    every time; whenever; for the rest of; throughout; no matter; under (?:no|any) circumstances?;
    (?:ground|house|one|a|my|new) rules?; remember(?: that| to| i); (?:keep|bear) in mind; call me; address me;
    refer to me; allerg\w+; intoleran\w+; off.limits; nie; niemals; immer; stets; ab (?:jetzt|sofort); künftig;
    nunca; jamás; siempre; sempre; ahora en adelante; alérgic\w+; jamais; toujours; désormais; dorénavant; mai;
    d'ora in poi; nooit; altijd; voortaan; nigdy; zawsze; aldrig; all?tid; asla; daima; her zaman; bundan sonra;
    никогда; всегда; впредь; аллерг\w+; ніколи; завжди
""")
_LASTING_UNSPACED = _any_of("""
    永远; 永遠; 以后; 以後; 今后; 始终; 总是; 一律; 务必; 千万; 从现在; 记住; 过敏; 绝对不; 不要; 别给;
    请勿; 禁止; 不能吃; 絶対; 必ず; 常に; 今後; これからは; アレルギー; ないで; 절대; 항상; 앞으로; 알레르기;
    하지 ?마; أبد; دائم; कभी; हमेशा; לעולם; תמיד
""")
#: How a clause starts that forbids something, or says how to answer.
_COMMANDS = _any_of(r"""
    don't; do not; avoid; stop; no (?!problem|idea|worries|thank|one|way)\w+; only (?:use|give|suggest|ever);
    stick (?:to|with); (?:answer|reply|respond|write|speak|talk)(?: \w+){0,2} (?:only|in|like);
    keep (?:your|all|the|it|answers|replies); act as; you are (?:my|a|an);
    be (?:brief|concise|blunt|formal|polite); leave out; skip; assume; remember[:,]; bitte (?:keine?|nicht|nur);
    vermeide; antworte; evita; responde; évite; réponds; rispondi; не (?:предлагай|используй); отвечай
""")
_DEMANDS = _any_of(r"""
    (?:you|answers?|replies|everything|recipes?|code) (?:must|mustn't|should|shouldn't|ha(?:s|ve) to);
    (?:i|we) (?:can't|cannot|don't|do not|won't|mustn't) (?:eat|drink|have|take|stand|want|use)
""")
INSTRUCTION = re.compile(
    rf"\b(?:{_LASTING}|{_DEMANDS})\b|{_LASTING_UNSPACED}"
    rf"|(?:^\W*|[,:;] |\b(?:please|and|but|so|just|also) ){_COMMANDS}\b"
)
#: "It never works" tells of a habit, and asks for nothing.
HABIT = re.compile(r"\b(?:it|he|she|they|that|this|which|who)(?:'s| is| was| has| have| are)? (?:never|always)\b")

#: A sentence that lifts an instruction.
_LIFTS = _any_of(r"""
    (?:is|are|'s) (?:fine|ok|okay|allowed|welcome)\b.*\b(?:now|again|after all);
    (?:you|we|i) (?:can|may)\b.*\b(?:now|again); (?:go|switch|change) back; back to;
    forget (?:what|that|about|the|my); ignore (?:what|that|the|my); no longer; not\b.*\bany ?more;
    \w+n't\b.*\bany ?more; never ?mind; scratch that; changed my mind; (?:drop|lift) (?:the|that)\b.*\brule;
    wieder (?:erlaubt|ok|auf); nicht mehr; ya no; vuelve a; olvida; de nouveau; oublie; больше не
""")
LIFTING = re.compile(rf"\b{_LIFTS}\b|不用再|不再|恢复|可以.{{0,8}}了|もう.{{0,8}}いい")

#: A wish or a taste, which may well be meant as an instruction.
_WISHES = _any_of(r"""
    (?:should|must|needs? to|ha(?:s|ve) to)(?:n't| not)? be; prefer\w*;
    would (?:help|be (?:good|great|nice|better)) if; i(?:'d| would) (?:like|rather|appreciate);
    i (?:really )?(?:hate|dislike|love|like|want you|need you); annoy\w*; please\W*$; bitte; por favor;
    s'il (?:te|vous) plaît; lütfen; пожалуйста; lieber; prefiero; préfère
""")
WISH = re.compile(rf"\b{_WISHES}(?!\w)|请|喜欢|ください")

_OF_ONESELF = _any_of(r"""
    i; me; my; we; our; let's; ich; mein\w*; wir; unser\w*; yo; mis?; soy; tengo; nuestr\w+; je; j'\w+; mon; ma;
    mes; nous; notre; sono; mi[oa]; eu; meu; minha; ik; mijn; я; мо[йяёи]; меня; мы; наш\w*
""")
FIRST_PERSON = re.compile(rf"\b{_OF_ONESELF}\b|[我私僕]|나는|저는|제 ")
#: A question that asks for something to be done.
REQUEST = re.compile(r"\W*(?:please|(?:can|could|would|will) you)\b")
