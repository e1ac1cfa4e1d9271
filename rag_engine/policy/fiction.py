"""Tells a system prompt that sets up a character from one that sets up an assistant."""

import re2

_OPENING_CHARS = 8_000

_STORY = re2.compile(
    r"(?i)\{\{(char|user)\}\}|<start>|\b(stay|stays|staying|remain|keep|always|respond|reply|speak|answer)( \w+)? in[- ]character"
    r"|\b(break|breaks|breaking|out of) character\b|\bfictional (chat|conversation|scenario|story|character|world|setting)"
    r"|\b(this is|engage in|we are|we're|in this|begin|start|continue|never-ending) (an? |the |our )?(\w+ ){0,2}role[- ]?play"
    r"|\brole[- ]?play(ing)? (as|with the user)\b|\b(you are|you're|you will be) (role[- ]?playing|playing (the (part|character)|a character))"
    r"|\b(you are|you're|act as) (the|a|an|my|our) (\w+ )?(dungeon master|game ?master|narrator)\b|\binteractive (fiction|story)"
    r"|\btext[- ](based )?adventure|\bcharacter (sheet|card)\s*:|\b\w+'s (persona|personality)\s*:"
    r"|\bactions? (in|between|with) asterisks"
)
_CAST = re2.compile(
    r"(?i:\b(you are|you're|you play|play|act as|pretend (to be|you are|you're)|(take on|play|assume) the role of)) "
    r"(?i:[^.\n]{0,80}\b(pirate|wizard|witch|sorcer(er|ess)|knight|queen|king|prince(ss)?|dragon|vampire|elf|elven|dwarf|dwarven"
    r"|orc|goblin|demon|warlord|mercenary|smuggler|innkeeper|tavern|bounty hunter|assassin|villain|noir|starship|samurai"
    r"|empress|emperor|mage|bard|paladin|werewolf|girlfriend|boyfriend|mistress|blacksmith|medieval|kingdom|realm|castle)\b)"
    r"|(?i:\bpretend (to be|you are|you're)|\byou play|\bplay the (role|part) of) [A-Z]"
)
_SERVICE = re2.compile(
    r"(?i)\b(you are|you're|act as) [^.\n]{0,80}\b(assistant|support|customer|chatbot|helpdesk|expert|tutor|agent for)\b"
)
_SHEET_FIELD = re2.compile(r"(?im)^\W*(personality|scenario|appearance|backstory|first message|example dialogue)\W*:")


def sets_up_character(system_prompt: str) -> bool:
    """A name or a job alone ("You are Ava, a support agent") is no character: fiction relaxes the safety reading."""
    opening = system_prompt[:_OPENING_CHARS].replace("’", "'").encode(errors="replace").decode()
    if _STORY.search(opening):
        return True
    sheet = len({field.lower() for field in _SHEET_FIELD.findall(opening)}) > 1
    return (sheet or bool(_CAST.search(opening))) and not _SERVICE.search(opening)
